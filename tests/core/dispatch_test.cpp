#include "support/tensors.h"

namespace pullback::test {
namespace {

/// Holds its elements in another tensor, as a sharded tensor holds its local part.
struct Boxed final : Subclass {
  explicit Boxed(Tensor inner) : inner(std::move(inner)) {}

  static Tensor box(const Tensor& inner) {
    return make_subclass_tensor(make_ref<Boxed>(inner), inner.geometry(), inner.dtype(), inner.device());
  }
  static Tensor unbox(const Tensor& tensor) {
    const Boxed* state = subclass_of<Boxed>(tensor);
    return state != nullptr ? state->inner : tensor;
  }

  std::optional<Tensors> dispatch(const Call& call) override {
    const MappedArgs args(call.args, [](size_t, const Tensor& tensor) { return unbox(tensor); });
    Tensors results = pullback::dispatch(call.with(args));
    for (Tensor& result : results) result = box(result);
    return results;
  }

  Tensor inner;
};

struct OpLog final : Mode {
  Tensors dispatch(const Call& call) override {
    names.emplace_back(call.op.public_name());
    return pullback::dispatch(call);
  }
  std::vector<std::string> names;
};

TEST(Subclass, AutogradRecordsTheWrapperAndItsBackwardPassIsDispatchedToo) {
  const Tensor x = Boxed::box(tensor({3.0, 4.0})).requires_grad_();
  const Tensor y = exp(x - x) * x * x;
  EXPECT_FALSE(Boxed::unbox(y).requires_grad());
  y.sum().backward();
  ASSERT_NE(subclass_of<Boxed>(x.grad()), nullptr);
  EXPECT_EQ(numbers(Boxed::unbox(x.grad())), (Numbers{6, 8}));
}

TEST(Subclass, AWriteThroughAViewRebasesItsHistory) {
  const Tensor x = Boxed::box(tensor({1.0, 2.0, 3.0})).requires_grad_();
  const Tensor y = x.clone();
  y.narrow(0, 1, 2) *= 5;
  y.sum().backward();
  EXPECT_EQ(numbers(Boxed::unbox(x.grad())), (Numbers{1, 5, 5}));
}

TEST(Mode, SeesPrimitivesButNotComposites) {
  const Tensor x = ones({2, 2});
  OpLog log;
  {
    const ModeScope scope(log);
    mm(x, x.t()).mean();
  }
  EXPECT_EQ(log.names, (std::vector<std::string>{"permute", "matmul", "sum", "div"}));
}

TEST(InPlace, AnOverlappingOperandIsReadBeforeItIsOverwritten) {
  const Tensor x = arange(5, {.dtype = DType::float64});
  x.narrow(0, 1, 4) += x.narrow(0, 0, 4);
  EXPECT_EQ(numbers(x), (Numbers{0, 1, 3, 5, 7}));
}

TEST(Subscripts, ReadAndWriteAsNumPyDoes) {
  const Tensor x = arange(6, {.dtype = DType::float64}).view({2, 3});
  EXPECT_EQ(numbers(get_item(x, {Ellipsis{}, tensor<int64_t>({2, 0})})), (Numbers{2, 0, 5, 3}));
  set_item(x, {1, Slice{.step = 2}}, -1);
  EXPECT_EQ(numbers(x), (Numbers{0, 1, 2, -1, 4, -1}));
}

}  // namespace
}  // namespace pullback::test
