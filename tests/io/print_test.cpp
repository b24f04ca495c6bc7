#include <gtest/gtest.h>
#include <sstream>

#include "pullback/io/print.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/full.h"

namespace pullback {
namespace {

TEST(Print, StreamsAndFormatsShowElementsDtypeAndShape) {
  const Tensor matrix = tensor({1.5F, -2.0F, 30.0F, 4.0F}).view({2, 2}).t();
  const std::string expected = "tensor([[ 1.5000, 30.0000],\n        [-2.0000,  4.0000]], float32 [2, 2])";
  EXPECT_EQ((std::ostringstream() << matrix).str(), expected);
  EXPECT_EQ(fmt::format("{}", matrix), expected);
}

TEST(Print, LeavesOutTheMiddleOfALargeTensor) {
  EXPECT_EQ(format_elements(arange(100), {.threshold = 10, .edge_items = 2}), "[ 0,  1,  ..., 98, 99]");
}

TEST(Print, TakesTensorsThatHaveNoElements) {
  EXPECT_EQ(to_string(Tensor()), "undefined");
  EXPECT_EQ(to_string(empty({3}, {.device = Device::meta})), "tensor(..., float32 [3])");
}

}  // namespace
}  // namespace pullback
