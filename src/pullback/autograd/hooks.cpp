#include "pullback/autograd/hooks.h"

#include "pullback/autograd/engine/gradient_check.h"
#include "pullback/autograd/history.h"

namespace pullback::autograd {
namespace {

/// Hooks may add and remove hooks, their own included, so this works on copies.
void for_each_hook(const Node& node, Hook::Moment moment, FunctionRef<void(const Hook&)> visit) {
  const std::vector<std::shared_ptr<Hook>> hooks = node.extras()->hooks;
  for (const std::shared_ptr<Hook>& hook : hooks) {
    if (hook->moment == moment && hook->call) visit(Hook(*hook));
  }
}

}  // namespace

void HookHandle::remove() const {
  if (const std::shared_ptr<Hook> hook = hook_.lock()) {
    hook->host_object = nullptr;
    std::exchange(hook->call, nullptr);
  }
}

HookHandle register_hook(Node& node, Hook hook) {
  check<IndexError>(hook.moment != Hook::Moment::gradient || hook.output < node.outputs.size(),
                    "register_hook: there is no output {} among the node's {}", hook.output, node.outputs.size());
  auto& hooks = node.ensure_extras().hooks;
  std::erase_if(hooks, [](const std::shared_ptr<Hook>& each) { return !each->call; });
  return HookHandle(hooks.emplace_back(std::make_shared<Hook>(std::move(hook))));
}

HookHandle register_hook(const Tensor& tensor, std::function<Tensor(const Tensor&)> hook) {
  return detail::register_tensor_hook(
      tensor, {Hook::Moment::gradient, 0, [hook = std::move(hook)](TensorList grad, TensorList) {
                 const Tensor replacement = grad[0].defined() ? hook(grad[0]) : Tensor();
                 return replacement.defined() ? Tensors{replacement} : Tensors();
               }});
}

HookHandle register_post_accumulate_hook(const Tensor& leaf, std::function<void(const Tensor&)> hook) {
  return detail::register_tensor_hook(
      leaf, {Hook::Moment::accumulated, 0, [hook = std::move(hook)](TensorList tensor, TensorList) {
               hook(tensor[0]);
               return Tensors();
             }});
}

HookHandle detail::register_tensor_hook(const Tensor& tensor, Hook hook) {
  check(tensor.requires_grad(), "cannot register a hook on a tensor that doesn't require gradient");
  check(hook.moment != Hook::Moment::accumulated || tensor.is_leaf(),
        "post accumulate grad hooks cannot be registered on non-leaf tensors");
  const Edge edge = gradient_edge(tensor);
  hook.output = edge.index;
  return register_hook(*edge.node, std::move(hook));
}

void detail::run_gradient_hooks(const Node& node, Tensors& grads) {
  for_each_hook(node, Hook::Moment::gradient, [&](const Hook& hook) {
    Tensor& grad = grads[hook.output];
    for (Tensor& replacement : hook.call(grad, {})) {
      check_replacement(node, grad, replacement, node.outputs[hook.output]);
      grad = std::move(replacement);
    }
  });
}

void detail::run_node_hooks(const Node& node, Hook::Moment moment, Tensors& values, TensorList received) {
  for_each_hook(node, moment, [&](const Hook& hook) {
    Tensors replacements = hook.call(values, received);
    if (replacements.empty()) return;
    if (replacements.size() != values.size()) {
      fail("a hook of {} returned {} gradients in place of {}", node.name(), replacements.size(), values.size());
    }
    for (size_t i = 0; i < values.size(); ++i) {
      if (moment == Hook::Moment::before_node) {
        check_replacement(node, values[i], replacements[i], node.outputs[i]);
      } else if (node.edges()[i].node) {
        check_replacement(node, values[i], replacements[i], detail::meta_of(node.edges()[i]));
      }
    }
    values = std::move(replacements);
  });
}

void detail::run_accumulation_hooks(const Node& node, const Tensor& leaf) {
  for_each_hook(node, Hook::Moment::accumulated, [&](const Hook& hook) { hook.call(leaf, {}); });
}

}  // namespace pullback::autograd
