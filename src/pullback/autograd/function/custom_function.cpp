#include "pullback/autograd/function/custom_function.h"

namespace pullback::autograd {

struct CustomFunction::Rules {
  std::string name;
  Rule forward;
  Rule backward;
  Rule jvp;
};

class CustomFunction::Derivatives final : public FunctionContext {
 public:
  Derivatives(std::shared_ptr<const Rules> rules, std::any data) : rules_(std::move(rules)), data_(std::move(data)) {}

  Tensors backward(TensorList grads, FunctionRef<Tensors()> saved, EdgeMask wanted) override {
    Context context = context_with(saved());
    context.wanted_ = wanted;
    Tensors made = rules_->backward(context, grads);
    has_read_mask = context.has_read_wanted_;
    return made;
  }

  Tensors jvp(TensorList tangents, TensorList saved) override {
    check<NotImplementedError>(rules_->jvp != nullptr, "{} has no jvp rule, which forward mode needs", rules_->name);
    Context context = context_with(saved);
    return rules_->jvp(context, tangents);
  }

 private:
  Context context_with(TensorList saved) const {
    Context context;
    context.save(saved);
    context.data = data_;
    return context;
  }

  std::shared_ptr<const Rules> rules_;
  std::any data_;
};

class CustomFunction::Application final : public Function {
 public:
  explicit Application(std::shared_ptr<const Rules> rules) : rules_(std::move(rules)) {}

  std::string name() const override { return rules_->name; }

  Tensors forward(TensorList inputs) override {
    inputs_ = Tensors(inputs.begin(), inputs.end());
    return outputs_ = rules_->forward(filled_, inputs);
  }

  /// The user's `forward` saved and marked plain tensors. Each transform level has its own wrappers of the inputs and
  /// outputs, so its context refers to those in their place.
  Ref<FunctionContext> context(TensorList inputs, TensorList outputs) override {
    const auto counterparts = [&](Tensors tensors) {
      for (Tensor& tensor : tensors) {
        const auto is_it = [&](const Tensor& each) { return each.is_same(tensor); };
        if (const Tensor* input = std::ranges::find_if(inputs_, is_it); input != inputs_.end()) {
          tensor = inputs[input - inputs_.begin()];
        } else if (const Tensor* output = std::ranges::find_if(outputs_, is_it); output != outputs_.end()) {
          tensor = outputs[output - outputs_.begin()];
        }
      }
      return tensors;
    };
    auto made = make_ref<Derivatives>(rules_, filled_.data);
    const Tensors saved = counterparts(filled_.saved_);
    made->declared = {saved, saved, counterparts(filled_.dirty_), counterparts(filled_.non_differentiable_)};
    return made;
  }

 private:
  std::shared_ptr<const Rules> rules_;
  Context filled_;
  Tensors inputs_;
  Tensors outputs_;
};

CustomFunction::CustomFunction(std::string name, Rule forward, Rule backward, Rule jvp)
    : rules_(std::make_shared<Rules>(Rules{std::move(name), std::move(forward), std::move(backward), std::move(jvp)})) {
}

Tensors CustomFunction::operator()(TensorList inputs) const {
  Application application(rules_);
  return apply(application, inputs);
}

}  // namespace pullback::autograd
