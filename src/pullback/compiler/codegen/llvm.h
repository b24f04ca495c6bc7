// LLVM, which is loaded when it is first needed.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace pullback::codegen {

/// Throws if the library is missing, and says how to install it.
std::string llvm_version();

/// Makes machine code for this processor. One thread at a time may use it.
class Llvm {
 public:
  /// Throws as `llvm_version` does.
  Llvm();
  ~Llvm();

  /// A string that names LLVM's version, the processor and its features.
  const std::string& target() const;

  /// Compiles LLVM assembly to an object file.
  std::string compile(std::string_view assembly);
  /// Loads an object file and returns the address of its function `name`. The code is valid as long as this `Llvm`
  /// lives.
  void* link(std::string_view object, const std::string& name);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pullback::codegen
