#include <gtest/gtest.h>

#include "pullback/pullback.h"
#include "support/error_message.h"

namespace pullback {
namespace {

TEST(UndefinedTensor, IsAnErrorWhereverATensorIsNeeded) {
  const Tensor x = ones({2, 2}).requires_grad_();
  const Tensor none = x.grad();
  const std::function<void()> uses[] = {
      [&] { none.item(); },
      [&] { none.size(0); },
      [&] { none.backward(); },
      [&] { none.requires_grad_(); },
      [&] { none.retain_grad(); },
      [&] { none.grad_fn(); },
      [&] { none.set_grad(x); },
      [&] { none.zero_(); },
      [&] { none.detach(); },
      [&] { relu(none); },
      [&] { x + none; },
      [&] { matmul(x, none); },
      [&] { cat({x, none}); },
      [&] { cross_entropy(x, none); },
      [&] { autograd::grad(sum(x), none); },
      [&] { optim::Sgd({x, none}); },
      [&] { compile([&] { return x * none; })(); },
      [&] { func::vmap([](TensorList values) { return Tensors{values[0]}; }, none); },
      [&] { distributed::all_reduce(none); },
  };
  for (const auto& use : uses) EXPECT_THROW(use(), Error) << "use " << &use - uses;
  EXPECT_TRUE(throws_with<Error>("undefined", uses[0]));
}

}  // namespace
}  // namespace pullback
