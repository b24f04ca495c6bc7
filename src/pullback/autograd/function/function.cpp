#include "pullback/autograd/function/function.h"

#include "pullback/autograd/forward_mode/tangent.h"
#include "pullback/autograd/history.h"
#include "pullback/core/dispatch/layers.h"
#include "pullback/ops/creation/full.h"

namespace pullback::autograd {
namespace {

using pullback::detail::Level;

std::optional<uint32_t> position_in(TensorList tensors, const Tensor& tensor) {
  const Tensor* found = std::ranges::find_if(tensors, [&](const Tensor& each) { return each.is_same(tensor); });
  return tensor.defined() && found != tensors.end() ? std::optional<uint32_t>(found - tensors.begin()) : std::nullopt;
}

class FunctionNode final : public Node {
 public:
  FunctionNode(std::string function, Edges&& edges, Ref<FunctionContext> context)
      : Node(std::move(edges)), context_(std::move(context)), function_(std::move(function)) {}

  std::string name() const override { return function_ + "Backward"; }
  FunctionContext* context() const override { return context_.get(); }

  void add_output(const Tensor& output) {
    outputs.push_back(output.defined() ? detail::ValueMeta(output) : detail::ValueMeta());
    is_tensor_.push_back(output.defined());
  }

  void save(const Tensor& tensor, std::optional<uint32_t> output) {
    saved_.emplace_back(tensor, detail::SavedTensor::Reader::user, output);
    ++saved_count_;
  }

  Tensors unpack_all() {
    Tensors saved;
    for (size_t i = 0; i < saved_count_; ++i) saved.push_back(unpack_saved(i, true));
    return saved;
  }

  Tensors run(TensorList grads, EdgeMask wanted) override {
    Tensors given(grads.begin(), grads.end());
    for (size_t i = 0; context_->materialize && i < given.size(); ++i) {
      if (!given[i].defined() && is_tensor_[i]) given[i] = outputs[i].zeros();
    }
    Tensors made = context_->backward(given, [this] { return unpack_all(); }, wanted);
    while (made.size() > edges().size() && !made.back().defined()) made.pop_back();
    if (made.size() != edges().size()) {
      fail("function {} returned an incorrect number of gradients (expected {}, got {})", name(), edges().size(),
           made.size());
    }
    return made;
  }

 private:
  Ref<FunctionContext> context_;
  std::string function_;
  SmallVector<bool, 4> is_tensor_;
  size_t saved_count_ = 0;
};

/// Gives the outputs of a finished `forward` their history and tangents at one level of differentiation.
class Application {
 public:
  Application(Function& function, TensorList inputs, Tensors returned, const detail::LayersBeneath& beneath)
      : function_(function), inputs_(inputs), returned_(std::move(returned)), outputs_(returned_), beneath_(beneath) {
    const NoGrad no_grad;
    context_ = function.context(inputs, returned_);
    declared_ = std::exchange(context_->declared, {});
    for (const Tensor& tensor : declared_.dirty) {
      if (!position_in(inputs, tensor) || !position_in(returned_, tensor)) {
        fail("{}: a tensor that is marked dirty must be an input, and be returned as an output", function.name());
      }
      if (beneath.is_lowest()) increment_version(tensor);
    }
  }

  /// Replaces each output that is also an input, is returned twice or already has a history by a fresh alias, so that
  /// setting its history changes no other tensor.
  void separate_outputs(bool tracked) {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      Tensor& output = outputs_[i];
      if (!output.defined()) continue;
      if (is_dirty(i)) {
        detail::check_writable(output, tracked);
      } else if (output.requires_grad() ||
                 (tracked && (position_in(inputs_, output) || position_in(returned_, output) != i))) {
        const Tensor source = output;
        output = detail::without_history(source);
        const NoGrad no_grad;
        detail::track_view(output, source);
      } else if (tracked && output.impl()->base && !aliases_input(output)) {
        output.impl()->leave_base();
        output.impl()->tangent_base = nullptr;
      }
    }
  }

  Ref<FunctionNode> record(Edges&& edges) {
    auto node = make_ref<FunctionNode>(function_.name(), std::move(edges), context_);
    for (uint32_t i = 0; i < outputs_.size(); ++i) {
      node->add_output(outputs_[i]);
      if (is_dirty(i) && (is_differentiable(i) || outputs_[i].requires_grad())) {
        detail::rebase_history(outputs_[i], is_differentiable(i) ? Edge{node, i} : Edge());
      } else if (is_differentiable(i)) {
        detail::set_history(outputs_[i], {node, i});
      }
    }
    return node;
  }

  void derive_tangents(Tensors tangents) {
    Tensors saved;
    for (const Tensor& tensor : declared_.for_forward)
      saved.push_back(tensor.defined() ? beneath_.lower(tensor) : tensor);
    Tensors derived;
    beneath_.below([&] {
      for (size_t i = 0; i < tangents.size(); ++i) {
        Tensor& tangent = tangents[i];
        // The jvp rule writes to the tangent of a dirty input, so it gets a clone: other tensors may share that
        // tangent.
        if (tangent.defined() && position_in(declared_.dirty, inputs_[i])) tangent = tangent.clone();
        if (!tangent.defined() && inputs_[i].defined() && context_->materialize)
          tangent = zeros(inputs_[i].shape(), inputs_[i].options());
      }
      derived = context_->jvp(tangents, saved);
    });
    if (derived.size() != outputs_.size()) {
      fail("the jvp of {} returned {} tangents for {} outputs", function_.name(), derived.size(), outputs_.size());
    }
    for (size_t i = 0; i < derived.size(); ++i) {
      if (!derived[i].defined() || !is_differentiable(i)) continue;
      if (derived[i].shape() != outputs_[i].shape()) {
        fail("the jvp of {} returned a tangent of shape {} for output {} of shape {}", function_.name(),
             derived[i].shape(), i, outputs_[i].shape());
      }
      detail::set_tangent(outputs_[i], derived[i], beneath_, is_dirty(i));
    }
  }

  void save_into(FunctionNode& node) const {
    for (const Tensor& tensor : declared_.for_backward) {
      const std::optional<uint32_t> output = position_in(returned_, tensor);
      const bool is_output = output && is_differentiable(*output) && outputs_[*output].is_same(tensor);
      node.save(tensor, is_output ? output : std::nullopt);
    }
  }

  Tensors take_outputs() { return std::move(outputs_); }

 private:
  bool is_dirty(size_t output) const { return position_in(declared_.dirty, returned_[output]).has_value(); }

  bool is_differentiable(size_t output) const {
    const Tensor& tensor = returned_[output];
    return tensor.defined() && tensor.is_inexact() && !position_in(declared_.non_differentiable, tensor);
  }

  bool aliases_input(const Tensor& output) const {
    return std::ranges::any_of(inputs_, [&](const Tensor& input) {
      return input.defined() && input.impl()->storage == output.impl()->storage;
    });
  }

  Function& function_;
  TensorList inputs_;
  Tensors returned_;
  Tensors outputs_;
  const detail::LayersBeneath& beneath_;
  Ref<FunctionContext> context_;
  FunctionContext::Declarations declared_;
};

}  // namespace

Tensors detail::differentiate(Function& function, TensorList inputs, const LayersBeneath& beneath) {
  // `forward` may write to its inputs, so their edges and tangents are taken first.
  Edges edges;
  Tensors tangents;
  for (const Tensor& input : inputs) {
    const bool followed = input.defined() && !beneath.is_silent();
    edges.push_back(followed && is_grad_enabled() ? gradient_edge(input) : Edge());
    tangents.push_back(followed ? tangent_of(input, beneath) : Tensor());
  }
  const bool recorded = std::ranges::any_of(edges, [](const Edge& edge) { return static_cast<bool>(edge.node); });
  const bool dual = std::ranges::any_of(tangents, &Tensor::defined);

  Application application(function, inputs, beneath.forward(function, inputs), beneath);
  application.separate_outputs(recorded || dual);
  const Ref<FunctionNode> node = recorded ? application.record(std::move(edges)) : nullptr;
  if (dual) application.derive_tangents(std::move(tangents));
  if (node) application.save_into(*node);
  return application.take_outputs();
}

Tensors saved_tensors(Node& node) { return dynamic_cast<FunctionNode&>(node).unpack_all(); }

Tensors apply(Function& function, TensorList inputs) {
  Tensors admitted;
  for (const Tensor& input : inputs) admitted.push_back(input.defined() ? pullback::detail::admit(input) : input);
  Level* level = pullback::detail::thread_state.level;
  return level != nullptr ? level->apply(function, admitted)
                          : detail::differentiate(function, admitted, detail::plain_layers());
}

}  // namespace pullback::autograd
