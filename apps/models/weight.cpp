#include "apps/models/weight.h"

namespace pullback::apps {
namespace {

/// Views of the runs that a rank holds, one for each section.
Tensors runs_of(const TensorCut& cut, const Tensor& whole, int rank, int ranks) {
  const int64_t first = cut.units * rank / ranks, count = cut.units * (rank + 1) / ranks - first;
  Tensors runs;
  int64_t start = 0;
  for (const int64_t section : cut.sections) {
    const int64_t unit = section / cut.units;
    runs.push_back(whole.narrow(cut.axis, start + first * unit, count * unit));
    start += section;
  }
  return runs;
}

}  // namespace

Tensor TensorCut::part_of(const Tensor& whole, int rank, int ranks) const {
  return ranks == 1 ? whole : cat(runs_of(*this, whole, rank, ranks), axis);
}

void TensorCut::put_part(const Tensor& whole, const Tensor& part, int rank, int ranks) const {
  int64_t start = 0;
  for (const Tensor& run : runs_of(*this, whole, rank, ranks)) {
    run.copy_(part.narrow(axis, start, run.size(axis)));
    start += run.size(axis);
  }
}

int64_t Weight::element_count() const {
  int64_t count = 1;
  for (const SymInt size : shape) count *= size.value();
  return count;
}

}  // namespace pullback::apps
