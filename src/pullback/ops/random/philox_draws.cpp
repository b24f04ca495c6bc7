#include "pullback/ops/random/philox_draws.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/random/random.h"

namespace pullback::detail {
namespace {

using kernels::RandomKey, kernels::RandomRuns;

/// The runs of consecutive elements of `whole` that a block of `shape` at `origin` consists of.
RandomRuns runs_of_block(IntList shape, IntList whole, IntList origin) {
  if (shape.contains(0)) return 0;
  size_t cut = shape.size() - 1;
  int64_t stride = 1;
  for (; cut > 0 && shape[cut] == whole[cut]; --cut) stride *= whole[cut];
  RandomRuns runs(shape[cut] * stride);
  runs.starts[0] = origin[cut] * stride;
  for (size_t axis = cut; axis-- > 0;) {
    stride *= whole[axis + 1];
    const std::vector<int64_t> inner = std::exchange(runs.starts, {});
    for (int64_t i = origin[axis]; i < origin[axis] + shape[axis]; ++i) {
      for (const int64_t start : inner) runs.starts.push_back(i * stride + start);
    }
  }
  return runs;
}

/// The two primitives of one distribution: for a whole tensor, and for a region. `fill` is their kernel, and `Extra`
/// are the distribution's parameters.
template <auto fill, class... Extra>
class Draws {
 public:
  Draws(std::string_view name, std::string_view signature, std::string_view part_name, std::string_view part_signature)
      : whole_(philox_op(name, signature)
                   .kernel([](const Tensor& out, ShapeRef, DType, Device, uint64_t seed, uint64_t offset,
                              Extra... extra) { fill(out, {seed, offset}, out.numel(), extra...); })),
        part_(philox_op(part_name, part_signature)
                  .kernel([](const Tensor& out, ShapeRef, DType, Device, uint64_t seed, uint64_t offset, IntList whole,
                             IntList origin, Extra... extra) {
                    check(!whole.empty() && std::ssize(whole) == out.dim() && origin.size() == whole.size(),
                          "a draw of shape {} is no region of {}", out.shape(), ShapeRef(whole));
                    fill(out, {seed, offset}, runs_of_block(out.shape().numbers(), whole, origin), extra...);
                  })) {}

  Tensor operator()(const Region& region, DType dtype, Device device, Generator* generator, Extra... extra) const {
    const Generator::State key = (generator != nullptr ? *generator : default_generator()).next();
    const auto seed = static_cast<int64_t>(key.seed), offset = static_cast<int64_t>(key.offset);
    const ShapeRef shape = region.shape;
    return region.whole.empty()
               ? whole_(shape, dtype, device, seed, offset, extra...)
               : part_(shape, dtype, device, seed, offset, IntList(region.whole), IntList(region.origin), extra...);
  }

 private:
  static OpBuilder philox_op(std::string_view name, std::string_view signature) {
    return primitive(name, signature)
        .shape([](ShapeRef shape, DType dtype, Device device) { return TensorMeta{shape.copy(), dtype, {}, device}; })
        .random();
  }

  Op whole_;
  Op part_;
};

void fill_uniform(const Tensor& out, RandomKey key, const RandomRuns& runs) {
  kernels::random_uniform(key, out.dtype(), runs, out.data_ptr());
}
void fill_normal(const Tensor& out, RandomKey key, const RandomRuns& runs) {
  kernels::random_normal(key, out.dtype(), runs, out.data_ptr());
}
void fill_integers(const Tensor& out, RandomKey key, const RandomRuns& runs, int64_t low, int64_t high) {
  kernels::random_integers(key, low, high, out.dtype(), runs, out.data_ptr());
}
void fill_bernoulli(const Tensor& out, RandomKey key, const RandomRuns& runs, double probability) {
  kernels::random_bernoulli(key, probability, runs, out.data<bool>());
}

#define PULLBACK_WHOLE "Shape size, DType dtype, Device device, int seed, int offset"
#define PULLBACK_PART PULLBACK_WHOLE ", int[] whole, int[] origin"

const Draws<fill_uniform> uniform_draws("_rand", PULLBACK_WHOLE, "_rand_part", PULLBACK_PART);
const Draws<fill_normal> normal_draws("_randn", PULLBACK_WHOLE, "_randn_part", PULLBACK_PART);
const Draws<fill_integers, int64_t, int64_t> integer_draws(
    "_randint", PULLBACK_WHOLE ", int low, int high", "_randint_part", PULLBACK_PART ", int low, int high");
const Draws<fill_bernoulli, double> bernoulli_draws("_bernoulli", PULLBACK_WHOLE ", float p", "_bernoulli_part",
                                                    PULLBACK_PART ", float p");

}  // namespace

Tensor philox_uniform(const Region& region, DType dtype, Device device, Generator* generator) {
  return uniform_draws(region, dtype, device, generator);
}

Tensor philox_normal(const Region& region, DType dtype, Device device, Generator* generator) {
  return normal_draws(region, dtype, device, generator);
}

Tensor philox_integers(const Region& region, DType dtype, Device device, int64_t low, int64_t high,
                       Generator* generator) {
  return integer_draws(region, dtype, device, generator, low, high);
}

Tensor philox_bernoulli(const Region& region, Device device, double probability, Generator* generator) {
  return bernoulli_draws(region, DType::boolean, device, generator, probability);
}

}  // namespace pullback::detail
