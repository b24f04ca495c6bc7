// The calls that have been deferred since compiled code last ran, and the memory that they touch.
#pragma once

#include <unordered_map>

#include "pullback/compiler/capture/lazy_saved_tensor.h"
#include "pullback/compiler/plan/trace.h"

namespace pullback::capture {

/// A segment is recorded, then sealed, then run. If it is destroyed before it has run, its lazy tensors throw when they
/// are used.
class Segment {
 public:
  explicit Segment(const detail::Recorder& recorder) : recorder_(recorder) {}
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  const Trace& trace() const { return trace_; }
  bool is_empty() const { return trace_.call_count() == 0 && saved_.empty(); }
  /// Whether the segment reads a tensor that was passed to `mark_dynamic`.
  bool sizes_vary() const { return sizes_vary_; }

  bool touches(const Storage& storage) const { return find(storage) != graph::kNone; }
  /// Whether the segment writes to the memory, or computes it.
  bool changes(const Storage& storage) const;

  /// Whether a call may be deferred. Memory that has external references must be written at once, and must be read at
  /// once unless it is small enough to copy.
  static bool can_defer(const Call& call);
  /// Appends a call to the trace and returns its results. A call that `can_fail` is never removed, and keeps its order
  /// with writes to tensors that are not lazy.
  Tensors record(const Call& call, detail::TensorMetas& metas, bool can_fail);
  void save(Ref<LazySavedTensor> saved);

  /// Whether the segment should run now, because it is the last owner of much memory that the program has dropped.
  bool retains_too_much();

  /// Completes the trace by appending which values autograd has saved, and which the program still refers to.
  void seal();
  /// Runs the plan, gives the lazy tensors their memory, and ties the saved tensors to what the cut has kept. The frame
  /// that it returns holds the values that escape.
  graph::Frame run(const std::shared_ptr<const Plan>& plan,
                   const FunctionRef<Ref<autograd::Packed>(const Tensor&)>* pack);

  /// The memory of the graph's inputs. Valid after `seal` and until `run`.
  const std::vector<graph::Memory>& inputs() const { return inputs_; }

 private:
  /// A storage that the segment reads, writes or makes.
  struct Tracked {
    Ref<Storage> storage;
    ValueId value;  ///< The value that it holds after the calls recorded so far.
    /// The offset of an input's first use. The trace counts offsets from here, so that another slice of the same tensor
    /// gives the same trace.
    int64_t origin = 0;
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
  /// The size of the inputs that were added since `retains_too_much` last scanned them all.
  size_t unaudited_bytes_ = 0;
  size_t least_allocated_ = SIZE_MAX;  ///< The smallest `allocated_bytes()` that those scans have seen.
};

}  // namespace pullback::capture
