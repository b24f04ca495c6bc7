// The two thin products of a low-rank update, which run on rows and blocks while those are in the cache.
#if defined(PULLBACK_KERNELS_PACKED_LOW_RANK_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_PACKED_LOW_RANK_INL_H_
#undef PULLBACK_KERNELS_PACKED_LOW_RANK_INL_H_
#else
#define PULLBACK_KERNELS_PACKED_LOW_RANK_INL_H_
#endif

#include "pullback/base/scratch.h"
#include "pullback/kernels/gemm/pack-inl.h"
#include "pullback/kernels/packed/block.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// Computes rows of `update.projected`. Threads may share one.
class DownProjection {
 public:
  explicit DownProjection(const PackedProduct& p)
      : p_(p), panels_(p.depth() * pad_to(p.update.rank, kPanelWidth<float>)) {
    if (p.update.rank > 0) pack_panels(p.update.down, p.depth(), p.update.rank, panels_.data());
  }

  void project(int64_t first_row, int64_t rows) const {
    const int64_t rank = p_.update.rank, depth = p_.depth();
    if (rank == 0) return;
    float* const out = p_.update.projected + first_row * rank;
    multiply_panels<float>(
        {rows,
         rank,
         depth,
         {p_.input + first_row * depth, depth, 1},
         {panels_.data(), kPanelWidth<float>, 1},
         out,
         rank},
        depth * kPanelWidth<float>);
    for (int64_t i = 0; i < rows * rank; ++i) out[i] *= p_.update.scale;
  }

 private:
  const PackedProduct& p_;
  Scratch<float> panels_;
};

/// Adds the update to blocks of the result. Each thread has its own.
class UpProjection {
 public:
  explicit UpProjection(const PackedProduct& p) : p_(p), panels_(p.update.rank * kTileSide) {}

  /// Does nothing before a strip's last layer.
  void add_to(const PackedBlock& block) {
    const int64_t rank = p_.update.rank;
    if (rank == 0 || !block.is_last_layer(p_)) return;
    if (packed_strip_ != block.strip) {
      pack_panels(corner(p_.update.up, 0, block.first_column()), rank, block.columns(p_), panels_.data());
      packed_strip_ = block.strip;
    }
    multiply_panels<float>(
        {.m = block.rows,
         .n = block.columns(p_),
         .k = rank,
         .a = {p_.update.projected + block.first_row * rank, rank, 1},
         .b = {panels_.data(), kPanelWidth<float>, 1},
         .out = block.out(p_),
         .out_row_stride = p_.width(),
         .accumulate = true},
        rank * kPanelWidth<float>);
  }

 private:
  const PackedProduct& p_;
  Scratch<float> panels_;
  int64_t packed_strip_ = -1;
};

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
