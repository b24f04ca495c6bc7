// The calls that have been deferred since compiled code last ran, and the memory that they touch.
#pragma once

#include <unordered_map>

#include "pullback/compiler/capture/lazy_saved_tensor.h"
#include "pullback/compiler/plan/trace.h"

namespace pullback::capture {

/// It is recorded, then sealed, then run. If it is destroyed before it has run, its lazy tensors raise when
/// they are used.
class Segment {
 public:
  explicit Segment(const detail::Recorder& recorder) : recorder_(recorder) {}
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  const Trace& trace() const { return trace_; }
  bool is_empty() const { return trace_.call_count() == 0 && saved_.empty(); }
  /// Whether a tensor that it reads was marked as having sizes that vary.
  bool sizes_vary() const { return sizes_vary_; }

  bool touches(const Storage& storage) const { return find(storage) != graph::kNone; }
  /// Whether the memory will hold something else once this has run.
  bool changes(const Storage& storage) const;

  /// Whether a call may be deferred. Memory that has external references must be written at once, and must be read at
  /// once unless it is small enough to copy.
  static bool can_defer(const Call& call);
  /// If the call `can_fail`, it is never removed, and keeps its order with writes to real tensors.
  Tensors record(const Call& call, detail::TensorMetas& metas, bool can_fail);
  void save(Ref<LazySavedTensor> saved);

  /// Whether it should run now, because it alone keeps alive much memory that the program has dropped.
  bool retains_too_much();

  /// Ends the trace with what the tape has saved and what is still alive.
  void seal();
  /// Runs the plan, gives the lazy tensors their memory, and ties the saved tensors to what the cut has kept. The frame
  /// that it returns holds the values that escape.
  graph::Frame run(const std::shared_ptr<const Plan>& plan,
                   const FunctionRef<Ref<autograd::Packed>(const Tensor&)>* pack);

  /// Once it is sealed, and until it runs.
  const std::vector<graph::Memory>& inputs() const { return inputs_; }

 private:
  /// A memory that the segment reads, writes or makes.
  struct Tracked {
    Ref<Storage> storage;
    ValueId value;       ///< What it holds after the calls so far.
    int64_t origin = 0;  ///< Offsets into an input count from its first use, so other slices make the same trace.
    bool is_input = false;
    bool written = false;
  };

  // In place of a position in `tracked_`, for operands of which no memory is read.
  static constexpr int32_t kNumber = -2;
  static constexpr int32_t kPrototype = -3;
  /// For each tensor among a call's arguments, its position in `tracked_`, or one of the two constants.
  using Operands = SmallVector<int32_t, 8>;

  int32_t find(const Storage& storage) const;
  int32_t track(Storage& storage, DType dtype, int64_t offset);
  int32_t track_operand(const Tensor& tensor);
  Operands track_operands(const Call& call, bool has_prototype);
  bool can_replace(const Call& call, const detail::TensorMeta& meta) const;
  void record_arguments(const Call& call, const Operands& operands);
  void record_write(const Tensor& target, bool replaces);
  void record_lazy_results(TensorList results);
  static void materialize(Tracked& lazy, Ref<Storage>& made);
  static void release(Tracked& memory);

  const detail::Recorder& recorder_;
  Trace trace_;
  std::vector<Tracked> tracked_;
  std::unordered_map<const Storage*, int32_t> input_places_;
  std::vector<Ref<LazySavedTensor>> saved_;
  std::vector<graph::Memory> inputs_;
  bool sizes_vary_ = false;
  size_t unaudited_bytes_ = 0;  ///< Of the inputs that have come since `retains_too_much` last looked at them all.
  size_t least_allocated_ = SIZE_MAX;  ///< The least that the process has had allocated at those times.
};

}  // namespace pullback::capture
