// Compiles functions of tensors.
//
//     const auto loss = pb::compile([&](const pb::Tensor& x, const pb::Tensor& y) {
//       return pb::mse_loss(model(x), y);
//     });
//     loss(x, y).backward();
//
// The function's own code runs on every call, so it may read and change anything. Only its kernels are deferred. They
// run as compiled code when the function returns or needs a value. Backward passes through its results are compiled
// too.
//
// The compiler's folders, each of which uses only those before it:
//   graph/    The intermediate representation, with its verifier, printer and interpreter.
//   passes/   Partitioning, rewrites, fusion into loops, and memory planning.
//   codegen/  Machine code for fused loops, through LLVM.
//   plan/     Runs the passes on a trace, caches the result, and executes it.
//   idioms/   Finds attention, norms and their like among a program's calls, and calls the fused ops.
//   capture/  Records the ops of a call as a trace, and stands in for the tensors that autograd saves.
#pragma once

#include <functional>
#include <type_traits>

#include "pullback/compiler/plan/explanation.h"
#include "pullback/compiler/plan/options.h"
#include "pullback/core/dispatch/recorder.h"

namespace pullback {

/// The compiled code of one function. Copies share it, and threads may call it at the same time.
class Compiler {
 public:
  explicit Compiler(const CompileOptions& options = {});

  void run(FunctionRef<void()> function) const;

 private:
  Ref<detail::CaptureSite> site_;
};

/// A compiler that reports what it does. It remembers earlier calls, so it can say why a later one is compiled again.
class ExplainingCompiler {
 public:
  explicit ExplainingCompiler(const CompileOptions& options = {});

  /// Runs the function, and then a backward pass from the tensors that it returns, which changes no `grad`.
  Explanation explain(FunctionRef<Tensors()> function) const;

 private:
  Ref<detail::CaptureSite> site_;
};

namespace nn {
class Module;
}

namespace detail {

/// What `compile` stores of its argument. A module is held by reference, because a copy would not see a later `eval` or
/// new weights.
template <class Function>
auto held(Function&& function) {
  if constexpr (std::is_lvalue_reference_v<Function> && std::is_base_of_v<nn::Module, std::remove_cvref_t<Function>>) {
    return std::cref(function);
  } else {
    return std::forward<Function>(function);
  }
}

}  // namespace detail

/// Returns a callable with the same parameters and result as `given`. It keeps a copy of `given`, unless that is a
/// module passed as an lvalue: the module is then held by reference, and must outlive the callable.
template <class Function>
auto compile(Function&& given, const CompileOptions& options = {}) {
  return [function = detail::held(std::forward<Function>(given)),
          compiler = Compiler(options)]<class... Values>(Values&&... values) {
    using Result = std::invoke_result_t<const decltype(function)&, Values...>;
    if constexpr (std::is_void_v<Result>) {
      compiler.run([&] { std::invoke(function, std::forward<Values>(values)...); });
    } else {
      std::optional<std::remove_cvref_t<Result>> result;
      compiler.run([&] { result.emplace(std::invoke(function, std::forward<Values>(values)...)); });
      return std::move(*result);
    }
  };
}

/// `explain(function)(arguments...)` gives an `Explanation`. The function returns a `Tensor`, `Tensors` or nothing.
template <class Function>
auto explain(Function&& given, const CompileOptions& options = {}) {
  return [function = detail::held(std::forward<Function>(given)),
          compiler = ExplainingCompiler(options)](const auto&... values) {
    return compiler.explain([&] {
      if constexpr (std::is_void_v<decltype(std::invoke(function, values...))>) {
        std::invoke(function, values...);
        return Tensors();
      } else {
        return Tensors{std::invoke(function, values...)};
      }
    });
  };
}

namespace compiler {

/// Whether this thread's ops are being captured.
bool is_compiling();

/// Runs what has been captured so far.
void graph_break();
/// Breaks the graph, and then runs `function` eagerly.
void run_eagerly(FunctionRef<void()> function);

/// Makes the compiled functions that read this tensor's memory serve any sizes from their first call on.
void mark_dynamic(const Tensor& tensor);

/// Sets the stance for all threads, and returns the previous one.
Stance set_stance(Stance stance);
/// Makes every compiled function forget its traces.
void reset();

}  // namespace compiler
}  // namespace pullback
