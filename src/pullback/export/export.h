// Stand-alone programs with their weights: made from a function or a module, saved, and run without its code.
//
// `tracer.cpp` runs the function once on tensors that have symbolic sizes and no values, and records a `Program`: a
// list of op calls. Unlike the compiler's graph, a program keeps view ops and holds no layout, so it serves any sizes,
// and running it simply calls the ops again. It can therefore be trained, compiled or cut into pipeline stages like the
// code that it came from.
#pragma once

#include <filesystem>

#include "pullback/nn/module.h"

namespace pullback {

namespace detail::exported {
struct Program;
}

/// A tensor that a program holds. A parameter that is frozen does not require a gradient.
struct StoredTensor {
  enum class Role : uint8_t { parameter, buffer, constant };

  std::string name;
  Tensor tensor;
  Role role = Role::parameter;
};

/// A program as a module. It repeats what the traced code did in the training or evaluation mode in which it was
/// traced. So after `eval`, a program that draws random numbers or updates its buffers throws instead of running.
class ExportedModule : public nn::Module {
 public:
  ExportedModule(std::shared_ptr<const detail::exported::Program> program, std::vector<StoredTensor> tensors)
      : program_(std::move(program)), tensors_(std::move(tensors)) {}

  /// A damaged file, or one of a later version, is an IoError. A program is code: load only files that you trust.
  static ExportedModule load(const std::filesystem::path& path);
  /// Replaces the file atomically, with the tensors' present values.
  void save(const std::filesystem::path& path) const;

  Tensors operator()(TensorList inputs) const;

  const detail::exported::Program& program() const { return *program_; }
  const std::vector<StoredTensor>& tensors() const { return tensors_; }

  /// For the bindings, which note here how the arguments and results are nested. It is saved with the program.
  std::string signature;

 private:
  nn::Members members() const override;

  std::shared_ptr<const detail::exported::Program> program_;
  std::vector<StoredTensor> tensors_;
};

/// The program as text, with a line for each op.
std::string to_string(const ExportedModule& module);

/// An axis of an input whose size may vary. Axes with the same name have the same size.
struct DynamicAxis {
  size_t input;
  int64_t axis;
  std::string name;
  /// If the code works for only one size, the axis is fixed at that size instead of causing an error.
  bool may_be_fixed = false;
  std::optional<int64_t> min = {};  ///< Each call checks the bounds, which are inclusive.
  std::optional<int64_t> max = {};
};

/// Runs `function` once, on tensors like the examples that have no values. Any other tensor that it uses is stored:
/// under its name if it is among `known`, or else as a constant. The result shares them.
///
/// It refuses what a list of ops cannot hold: reading a value, custom functions, gradient hooks, and tensors that are
/// sparse or of a subclass. Branches on dynamic sizes become conditions on the inputs.
ExportedModule export_function(FunctionRef<Tensors(TensorList)> function, TensorList examples,
                               const std::vector<StoredTensor>& known = {}, const std::vector<DynamicAxis>& axes = {});

/// Like `export_function`, but cuts the program wherever the function calls `end_stage`. Each stage takes the results
/// of the one before it, and holds the tensors that it uses. A weight that several stages use belongs to the first of
/// them, and is passed on like an activation.
std::vector<ExportedModule> export_stages(
    FunctionRef<Tensors(TensorList)> function, TensorList examples, const std::vector<StoredTensor>& known = {},
    const std::vector<DynamicAxis>& axes = {});

/// Marks the end of a pipeline stage for `export_stages`. At any other time it does nothing.
void end_stage();

}  // namespace pullback
