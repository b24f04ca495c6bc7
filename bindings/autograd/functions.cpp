// Custom functions, saved-tensor hooks and checkpoints whose code is in Python.
#include "bindings/casters.h"
#include "pullback/autograd/checkpoint/checkpoint.h"
#include "pullback/autograd/checkpoint/journal.h"
#include "pullback/autograd/function/function.h"
#include "pullback/autograd/preserving_hooks.h"
#include "pullback/base/scoped.h"

namespace pullback::python {
namespace {

using namespace autograd;

nb::tuple to_flags(ListRef<bool> flags) {
  nb::list list;
  for (const bool flag : flags) list.append(flag);
  return nb::tuple(list);
}

/// Lets Python unpack the saved tensors, for the duration of one `backward`.
struct Unpacker {
  Tensors operator()() const {
    check(unpack != nullptr, "the backward pass that these saved tensors belong to has ended");
    return (*unpack)();
  }

  const FunctionRef<Tensors()>* unpack = nullptr;
};

/// A `FunctionContext` that is implemented by a Python `FunctionCtx`.
class PythonContext final : public FunctionContext {
 public:
  explicit PythonContext(nb::object context) : context_(std::move(context)) {
    const auto lists = nb::cast<std::vector<Tensors>>(context_.attr("_take_declarations")());
    declared = {lists.at(0), lists.at(1), lists.at(2), lists.at(3)};
    materialize = nb::cast<bool>(context_.attr("_materialize_grads"));
  }

  Tensors backward(TensorList grads, FunctionRef<Tensors()> saved, EdgeMask wanted) override {
    const nb::object unpacker = nb::cast(Unpacker());
    const Scoped lent(nb::cast<Unpacker&>(unpacker).unpack, &saved);
    const auto [made, has_read] =
        nb::cast<std::pair<Tensors, bool>>(context_.attr("_run_backward")(to_tuple(grads), unpacker, to_flags(wanted)));
    has_read_mask = has_read;
    return made;
  }
  Tensors jvp(TensorList tangents, TensorList saved) override {
    return nb::cast<Tensors>(context_.attr("_run_jvp")(to_tuple(tangents), to_tuple(saved)));
  }
  void* host_object() const override { return context_.ptr(); }

 private:
  nb::object context_;
};

/// A `Function` that is implemented by a Python `_Application`.
class PythonFunction final : public Function {
 public:
  explicit PythonFunction(nb::handle application) : application_(application) {}

  std::string name() const override { return nb::cast<std::string>(application_.attr("name")); }
  Tensors forward(TensorList inputs) override {
    return nb::cast<Tensors>(application_.attr("forward")(to_tuple(inputs)));
  }
  Ref<FunctionContext> context(TensorList inputs, TensorList outputs) override {
    return make_ref<PythonContext>(application_.attr("context")(to_tuple(inputs), to_tuple(outputs)));
  }

  std::optional<BatchedTensors> vmap(const BatchedTensors& inputs, int64_t size, Randomness randomness) override {
    const nb::object result = application_.attr("vmap")(inputs.tensors, to_flags(inputs.batched), size, randomness);
    if (result.is_none()) return std::nullopt;
    const auto [tensors, batched] = nb::cast<std::pair<Tensors, std::vector<bool>>>(result);
    return BatchedTensors{tensors, {batched.begin(), batched.end()}};
  }

 private:
  nb::handle application_;
};

class PythonPacked final : public Packed {
 public:
  PythonPacked(nb::object value, nb::object unpack) : value_(std::move(value)), unpack_(std::move(unpack)) {}

  Tensor unpack() override {
    const nb::object tensor = unpack_(value_);
    check<TypeError>(is_tensor(tensor), "the unpack hook must return a Tensor, got {}", class_name(tensor));
    return tensor_in(tensor);
  }

 private:
  nb::object value_;
  nb::object unpack_;
};

class PythonSavedTensorHooks final : public SavedTensorHooks {
 public:
  PythonSavedTensorHooks(nb::object pack, nb::object unpack) : pack_(std::move(pack)), unpack_(std::move(unpack)) {}

  Ref<Packed> pack(const Tensor& tensor) override {
    const uint32_t version = tensor.impl()->storage->version();
    nb::object value = pack_(tensor);
    check(tensor.impl()->storage->version() == version, "a pack hook must not modify its tensor in place");
    return make_ref<PythonPacked>(std::move(value), unpack_);
  }

 private:
  nb::object pack_;
  nb::object unpack_;
};

}  // namespace

void bind_functions(nb::module_& module) {
  nb::class_<Unpacker>(module, "_Unpacker").def("__call__", &Unpacker::operator());
  module.def("_apply_function", [](nb::handle application, const Tensors& inputs) {
    PythonFunction function(application);
    return apply(function, inputs);
  });

  module.def("_requires_grad_reads", [] { return requires_grad_reads; });

  nb::class_<PythonSavedTensorHooks>(module, "_SavedTensorHooks")
      .def(nb::init<nb::object, nb::object>())
      .def("install", [](PythonSavedTensorHooks& hooks) { hooks.install(); })
      .def("uninstall", [](PythonSavedTensorHooks& hooks) { hooks.uninstall(); });
  nb::class_<PreservingHooks>(module, "_PreservingHooks")
      .def(nb::init<>())
      .def("install", [](PreservingHooks& hooks) { hooks.install(); })
      .def("uninstall", [](PreservingHooks& hooks) { hooks.uninstall(); });
  module.def("_forbid_saved_tensor_hooks", SavedTensorHooks::forbid);

  using autograd::detail::Journal;
  nb::class_<Journal>(module, "_Journal")
      .def(nb::init<bool>())
      .def("record",
           [](Journal& journal, const Tensors& arguments, const nb::callable& function) {
             nb::object result;
             journal.record(all_defined(arguments), [&] { result = function(); });
             return result;
           })
      .def("replay", [](Journal& journal, const nb::callable& function) {
        nb::tuple result;
        journal.replay([&](autograd::detail::OperandLog::Comparison& comparison) {
          result = nb::tuple(function());
          for (const nb::handle output : result) {
            if (is_tensor(output) && tensor_in(output).requires_grad()) comparison.rely_on(tensor_in(output));
          }
        });
        return result;
      });

  // The function keeps its own result, which may be of any type.
  module.def("_checkpoint", [](const nb::callable& function, const Tensors& inputs, bool replay_random, bool compare) {
    checkpoint(
        [function](TensorList tensors) {
          function(to_tuple(tensors));
          return Tensors();
        },
        all_defined(inputs), {replay_random, compare});
  });
}

}  // namespace pullback::python
