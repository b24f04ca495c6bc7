#include "pullback/ops/nn/resample/pixel_shuffle.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/copy.h"
#include "pullback/ops/creation/input_format.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/support/axes.h"

namespace pullback {
namespace {

using namespace detail;

/// Splits the last three axes into `parts`, permutes those, and merges them into `merged`.
Tensor regrouped_pixels(const Tensor& input, ShapeRef parts, IntList order, ShapeRef merged) {
  const int64_t leading = input.dim() - 3;
  Ints axes;
  for (int64_t axis = 0; axis < leading; ++axis) axes.push_back(axis);
  for (const int64_t axis : order) axes.push_back(leading + axis);
  const Tensor regrouped = input.reshape(leading_sizes_and(input, leading, parts)).permute(axes);
  return in_format_of(
      input, clone(regrouped, MemoryFormat::contiguous).view(leading_sizes_and(input, leading, merged)));
}

const Op pixel_shuffle_composites[] = {
    composite<pixel_shuffle>("pixel_shuffle", "Tensor input, int upscale_factor").layer(),
    composite<pixel_unshuffle>("pixel_unshuffle", "Tensor input, int downscale_factor").layer(),
    composite<channel_shuffle>("channel_shuffle", "Tensor input, int groups").layer(),
};

}  // namespace

Tensor pixel_shuffle(const Tensor& input, int64_t factor) {
  check(input.dim() >= 3 && factor > 0 && input.shape(-3) % (SymInt(factor) * factor) == 0,
        "pixel_shuffle: the channels of shape {} must be divisible by the square of a positive factor, got {}",
        input.shape(), factor);
  const SymInt channels = input.shape(-3) / (factor * factor), height = input.shape(-2), width = input.shape(-1);
  return regrouped_pixels(
      input, {channels, factor, factor, height, width}, {0, 3, 1, 4, 2}, {channels, height * factor, width * factor});
}

Tensor pixel_unshuffle(const Tensor& input, int64_t factor) {
  check(input.dim() >= 3 && factor > 0 && input.shape(-2) % factor == 0 && input.shape(-1) % factor == 0,
        "pixel_unshuffle: the height and width of shape {} must be divisible by a positive factor, got {}",
        input.shape(), factor);
  const SymInt channels = input.shape(-3), height = input.shape(-2) / factor, width = input.shape(-1) / factor;
  return regrouped_pixels(
      input, {channels, height, factor, width, factor}, {0, 2, 4, 1, 3}, {channels * factor * factor, height, width});
}

Tensor channel_shuffle(const Tensor& input, int64_t groups) {
  check(input.dim() > 2 && groups > 0 && input.shape(1) % groups == 0,
        "channel_shuffle: cannot split the channels of [batch, channels, positions...] = {} into {} groups",
        input.shape(), groups);
  const Tensor shuffled = unflatten(input, 1, {groups, input.shape(1) / groups}).transpose(1, 2);
  return in_format_of(input, clone(shuffled, MemoryFormat::contiguous).flatten(1, 2));
}

}  // namespace pullback
