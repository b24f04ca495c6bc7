// Makes a program by running a function on tensors that have symbolic sizes and no values.
#include "pullback/export/tracer.h"

#include <mutex>
#include <set>

#include "pullback/autograd/history.h"
#include "pullback/autograd/node.h"
#include "pullback/compiler/compile.h"
#include "pullback/core/dispatch/layers.h"
#include "pullback/core/generator.h"
#include "pullback/export/prediction.h"
#include "pullback/export/stages.h"
#include "pullback/ops/random/twister.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using detail::exported::without_values;

/// Makes a `ShapeEnv` that is never freed, because the traced code may keep a symbolic size or a tensor that points
/// into it.
std::shared_ptr<ShapeEnv> lasting_environment() {
  static std::mutex mutex;
  static auto& environments = *new std::vector<std::shared_ptr<ShapeEnv>>;
  const std::scoped_lock lock(mutex);
  return environments.emplace_back(std::make_shared<ShapeEnv>());
}

/// Throws if the backward graph holds the user's own code, such as a hook or a custom function, which a program cannot
/// store.
void check_only_ops(TensorList outputs) {
  std::vector<const autograd::Node*> pending;
  std::set<const autograd::Node*> seen{nullptr};
  for (const Tensor& output : outputs) pending.push_back(autograd::gradient_edge(output).node.get());
  while (!pending.empty()) {
    const autograd::Node* node = pending.back();
    pending.pop_back();
    if (!seen.insert(node).second || node->is_accumulator()) continue;
    check<NotImplementedError>(node->context() == nullptr,
                               "export: {} belongs to a custom function, whose code cannot be exported", node->name());
    check<NotImplementedError>(node->extras() == nullptr || node->extras()->hooks.empty(),
                               "export: the gradient hook at {} cannot be exported", node->name());
    for (const autograd::Edge& edge : node->edges()) pending.push_back(edge.node.get());
  }
}

class ExportTracer final : public Mode {
 public:
  ExportTracer(const std::vector<StoredTensor>& known, const std::vector<DynamicAxis>& axes) : axes_(axes) {
    program_->sizes = lasting_environment();
    for (const StoredTensor& each : known) {
      if (!values_.contains(each.tensor.impl())) store(each);
    }
  }

  /// A floating input has a history, so that whatever happens to its gradient shows in the backward graph.
  Tensor add_input(const Tensor& example) {
    Shape shape = example.shape().copy();
    for (const DynamicAxis& each : axes_) {
      if (each.input == program_->inputs.size())
        shape[wrap_axis(each.axis, example.dim())] = size_for(each, example.size(each.axis));
    }
    Tensor input = without_values(shape, {}, example.dtype());
    if (input.is_inexact()) {
      const Scoped unrecorded(recording_, false);
      input = input.requires_grad_().clone();
    }
    program_->inputs.push_back({define(input), example.dtype(), shape});
    return input;
  }

  Tensors dispatch(const Call& call) override {
    if (!any_tensor(call.args, [](size_t, const Tensor& t) { return !t.impl()->is_number; }) && call.op.is_pointwise)
      return detail::evaluate(call);
    if (reads_constant(call)) return detail::evaluate(call);
    detail::exported::Instruction instruction{
        .op = &call.op, .in_place = call.in_place, .grad_enabled = is_grad_enabled(), .module_path = module_path_};
    for (const Arg& arg : recording_ ? call.args : Args()) {
      instruction.arguments.emplace_back(arg);
      for (const Tensor& tensor : arg.tensors()) instruction.operands.push_back(value_of(tensor));
    }
    check_repeatable(call);
    Tensors results = detail::exported::predict(call, *program_->sizes);
    if (call.op.is_pointwise) guard_broadcast(call, results[0]);
    if (!recording_) return results;
    for (const Tensor& result : call.in_place ? TensorList() : TensorList(results)) {
      instruction.results.push_back(result.defined() ? define(result) : detail::kNone);
    }
    program_->instructions.push_back(std::move(instruction));
    return results;
  }

  ExportedModule finish(TensorList outputs) {
    check<TypeError>(
        !outputs.empty() && std::ranges::all_of(outputs, &Tensor::defined), "export: the function must return tensors");
    check_only_ops(outputs);
    for (const Tensor& output : outputs) program_->outputs.push_back(value_of(output));
    program_->guards = program_->sizes->guards();
    for (const auto& [op, left, right, holds] : program_->guards) {
      if (op != SymOp::equal || !holds || left.is_symbolic() == right.is_symbolic()) continue;
      const std::string name = to_string(left.is_symbolic() ? left : right);
      const auto is_broken = [&](const DynamicAxis& each) { return each.name == name && !each.may_be_fixed; };
      check<NotImplementedError>(
          std::ranges::none_of(axes_, is_broken),
          "export: the size '{}' is dynamic, but the code works only if it is {}; len(x), int() and float() fix a "
          "size, and x.shape[0] does not",
          name, left.is_symbolic() ? right : left);
    }
    add_bounds();
    return {program_, std::move(stored_)};
  }

  void set_module_path(const std::string& path) { module_path_ = path; }
  void end_stage() { cuts_.push_back(program_->instructions.size()); }

  std::vector<ExportedModule> finish_in_stages(TensorList outputs) {
    const ExportedModule whole = finish(outputs);
    std::vector<Tensor> tensors(program_->value_count);
    for (const auto& [impl, entry] : values_) tensors[entry.second] = entry.first;
    return detail::exported::cut_into_stages(whole, tensors, cuts_);
  }

 private:
  void check_repeatable(const Call& call) {
    check<NotImplementedError>(
        !call.in_place || !unnamed_.contains(call.input(0).impl()->storage.get()),
        "export: {}_ writes to a tensor that is neither an input, a parameter nor a buffer, and would do so in every "
        "call; clone it first",
        call.op.public_name());
    if (!call.op.is_random) return;
    const uint64_t drawn = default_generator().state().offset;
    check<NotImplementedError>(std::exchange(drawn_, drawn) != drawn,
                               "export: {} draws from a generator other than the default one", call.op.public_name());
  }

  void add_bounds() {
    for (const DynamicAxis& axis : axes_) {
      const auto symbol = symbols_.find(axis.name);
      if (symbol == symbols_.end()) continue;
      if (axis.min) program_->guards.push_back({SymOp::less, symbol->second, *axis.min, false});
      if (axis.max) program_->guards.push_back({SymOp::less, *axis.max, symbol->second, false});
    }
  }

  SymInt size_for(const DynamicAxis& axis, int64_t example) {
    check<ValueError>(example >= axis.min.value_or(example) && example <= axis.max.value_or(example),
                      "export: the size '{}' is {} in the examples, which is outside its bounds", axis.name, example);
    if (axis.may_be_fixed && example < 2) return example;
    const int64_t first = examples_.try_emplace(axis.name, example).first->second;
    check<ValueError>(
        first == example, "export: the size '{}' is both {} and {} in the examples", axis.name, first, example);
    // The examples' values are never read, so a size of 1, which would broadcast, can be traced as 2.
    if (!symbols_.contains(axis.name))
      symbols_[axis.name] = program_->sizes->symbol(axis.name, example == 1 ? 2 : example);
    return symbols_[axis.name];
  }

  /// Broadcasting takes sizes that are equal in the examples to be one size, so the program must check that they are.
  static void guard_broadcast(const Call& call, const Tensor& result) {
    for_each_tensor(call.args, [&](size_t, const Tensor& operand) { broadcasts_to(operand.shape(), result.shape()); });
  }

  /// Whether the call asks for the number in a constant, which is the same whenever the program runs.
  bool reads_constant(const Call& call) const {
    if (call.op.name != "_local_scalar_dense") return false;
    const detail::TensorImpl& impl = *call.input(0).impl();
    const auto may_change = [&](const StoredTensor& each) {
      return each.tensor.impl()->storage == impl.storage && !unnamed_.contains(impl.storage.get());
    };
    return !impl.storage->capture().is_lazy && std::ranges::none_of(stored_, may_change);
  }

  int32_t define(const Tensor& tensor) {
    values_[tensor.impl()] = {tensor, program_->value_count};
    return program_->value_count++;
  }

  int32_t store(StoredTensor stored) {
    check<NotImplementedError>(
        !stored.tensor.impl()->wrapper && stored.tensor.device() == Device::cpu &&
            !stored.tensor.impl()->storage->capture().is_lazy,
        "export: '{}' is not a plain CPU tensor with values", stored.name);
    check<ValueError>(names_.insert(stored.name).second, "export: two different tensors are named '{}'", stored.name);
    program_->stored.push_back(define(stored.tensor));
    stored_.push_back(std::move(stored));
    return program_->stored.back();
  }

  int32_t value_of(const Tensor& tensor) {
    if (const auto known = values_.find(tensor.impl()); known != values_.end()) return known->second.second;
    if (const std::optional<Scalar> number = detail::number_in(tensor))
      return program_->numbers.emplace_back(define(tensor), *number).first;
    // Autograd makes aliases of what it saves without an op.
    for (const auto& [impl, entry] : values_) {
      const Geometry &own = tensor.geometry(), &other = impl->geometry;
      const ShapeEnv::Unguarded unguarded(*program_->sizes);
      if (impl->storage == tensor.impl()->storage && impl->storage->capture().is_lazy && own.shape == other.shape &&
          own.strides == other.strides && own.offset == other.offset)
        return entry.second;
    }
    unnamed_.insert(tensor.impl()->storage.get());
    return store({constant_name(), tensor, StoredTensor::Role::constant});
  }

  /// An unused name for a constant. Names of this form may be taken, if the known tensors come from an earlier program.
  std::string constant_name() const {
    for (size_t number = stored_.size();; ++number) {
      if (std::string name = fmt::format("_constant{}", number); !names_.contains(name)) return name;
    }
  }

  const std::vector<DynamicAxis>& axes_;
  std::shared_ptr<detail::exported::Program> program_ = std::make_shared<detail::exported::Program>();
  std::vector<StoredTensor> stored_;
  std::set<std::string> names_;  ///< The names of the stored tensors.
  std::map<std::string, SymInt> symbols_;
  std::map<std::string, int64_t> examples_;  ///< The size that each symbol has in the examples.
  std::string module_path_;
  std::map<const detail::TensorImpl*, std::pair<Tensor, int32_t>> values_;
  std::set<const detail::Storage*> unnamed_;
  std::vector<size_t> cuts_;
  uint64_t drawn_ = default_generator().state().offset;
  bool recording_ = true;
};

template <class Result>
Result trace_program(FunctionRef<Tensors(TensorList)> function, TensorList examples,
                     const std::vector<StoredTensor>& known, const std::vector<DynamicAxis>& axes,
                     Result (ExportTracer::*finish)(TensorList)) {
  for (const DynamicAxis& each : axes) {
    check<ValueError>(each.input < examples.size(), "export: the size '{}' is of input {}, but there are {}", each.name,
                      each.input, examples.size());
  }
  std::optional<Result> result;
  compiler::run_eagerly([&] {
    const InferenceMode differentiable(false);
    // A program stores only Philox's primitives, which are pure functions.
    std::optional<detail::ScopedRandomState> philox;
    if (detail::is_twister(nullptr)) philox.emplace(default_generator(), Generator::State{0, 0});
    ExportTracer tracer(known, axes);
    const ModeScope scope(tracer);
    Tensors inputs;
    for (const Tensor& example : examples) inputs.push_back(tracer.add_input(example));
    result = (tracer.*finish)(function(inputs));
  });
  return std::move(*result);
}

void for_each_tracer(FunctionRef<void(ExportTracer&)> visit) {
  for (Mode* mode = detail::thread_state.mode; mode != nullptr; mode = mode->outer) {
    if (auto* tracer = dynamic_cast<ExportTracer*>(mode)) visit(*tracer);
  }
}

class FusedOpExpander final : public Mode {
 public:
  explicit FusedOpExpander(const std::set<std::string, std::less<>>& kept) : kept_(kept) {}

  Tensors dispatch(const Call& call) override {
    if (call.op.decomposition == nullptr || kept_.contains(call.op.name)) return pullback::dispatch(call);
    const ModeScope again(*this);
    return detail::expand_call(call);
  }

 private:
  const std::set<std::string, std::less<>>& kept_;
};

}  // namespace

ExportedModule export_function(FunctionRef<Tensors(TensorList)> function, TensorList examples,
                               const std::vector<StoredTensor>& known, const std::vector<DynamicAxis>& axes) {
  return trace_program(function, examples, known, axes, &ExportTracer::finish);
}

std::vector<ExportedModule> export_stages(
    FunctionRef<Tensors(TensorList)> function, TensorList examples, const std::vector<StoredTensor>& known,
    const std::vector<DynamicAxis>& axes) {
  return trace_program(function, examples, known, axes, &ExportTracer::finish_in_stages);
}

void end_stage() {
  for_each_tracer([](ExportTracer& tracer) { tracer.end_stage(); });
}

void detail::exported::set_module_path(const std::string& path) {
  for_each_tracer([&](ExportTracer& tracer) { tracer.set_module_path(path); });
}

ExportedModule detail::exported::expand_fused_ops(const ExportedModule& module,
                                                  const std::set<std::string, std::less<>>& kept) {
  const Program& program = module.program();
  Tensors examples, stored;
  std::vector<DynamicAxis> axes;
  for (const Program::Input& input : program.inputs) {
    Shape shape = input.shape;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (!shape[axis].is_symbolic()) continue;
      axes.push_back({examples.size(), axis, shape[axis].expression().name, true});
      shape[axis] = shape[axis].expression().example;
    }
    examples.push_back(without_values(shape, {}, input.dtype));
  }
  for (const StoredTensor& each : module.tensors()) stored.push_back(each.tensor);
  const auto run = [&](TensorList inputs) {
    FusedOpExpander expander(kept);
    const ModeScope scope(expander);
    return program.run(inputs, stored, [](const Instruction& each) { set_module_path(each.module_path); });
  };
  ExportedModule expanded = export_function(run, examples, module.tensors(), axes);
  expanded.signature = module.signature;
  return expanded;
}

}  // namespace pullback
