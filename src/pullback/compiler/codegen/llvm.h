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

  /// Names the version, the processor and its features.
  const std::string& target() const;

  /// From assembly to an object file.
  std::string compile(std::string_view assembly);
  /// Returns the address of the object's function `name`, which lasts as long as this does.
  void* link(std::string_view object, const std::string& name);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pullback::codegen
