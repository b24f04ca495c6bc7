// The calls that have been deferred since compiled code last ran, and the memory that they touch.
#pragma once

#include "pullback/compiler/capture/input_table.h"
#include "pullback/compiler/capture/lazy_saved_tensor.h"
#include "pullback/compiler/capture/traced_pass.h"

namespace pullback::capture {

/// A segment is recorded, then sealed, then run. If it is destroyed before it has run, its lazy tensors throw when they
/// are used.
class Segment {
 public:
  struct Recycler {
    void operator()(Segment* segment) const;
  };
  using Pointer = std::unique_ptr<Segment, Recycler>;
  /// An empty segment. It is usually one that the thread has used before, and so has room for a trace.
  static Pointer make(const detail::Recorder& recorder);

  Segment() = default;
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;

  const Trace& trace() const { return trace_; }
  bool is_empty() const { return trace_.call_count() == 0 && saved_.empty(); }
  /// Whether the segment reads a tensor that was passed to `mark_dynamic`.
  bool sizes_vary() const { return sizes_vary_; }

  bool touches(const Storage& storage) const { return find(storage) != graph::kNone; }
  /// The value that memory which the segment touches holds after the calls so far.
  ValueId value_in(const Storage& storage) const { return tracked_[find(storage)].value; }
  /// Whether the segment writes to the memory, or computes it.
  bool changes(const Storage& storage) const;

  /// Whether a call may be deferred. Memory that has external references must be written at once, and must be read at
  /// once unless it is small enough to copy.
  static bool can_defer(const Call& call);
  static bool can_read(const Elements& elements);
  /// Appends a call to the trace and returns its results. A call that `can_fail` is never removed, and keeps its order
  /// with writes to tensors that are not lazy.
  Tensors record(const Call& call, detail::TensorMetas& metas, bool can_fail);
  /// Appends the calls of a backward pass, and returns its results.
  Tensors record(const BoundPass& pass);
  /// Lets the elements of `result` come from `alternative` instead, if `prefer_alternative` is called before `seal`.
  /// This segment must have made both, and nothing may have used the former yet.
  Trace::Choice offer_alternative(const Tensor& result, const Tensor& alternative);
  void prefer_alternative(const Trace::Choice& choice) { trace_.prefer_alternative(choice); }

  void save(Ref<LazySavedTensor> saved);
  /// The size of the saved tensors that the segment is yet to compute. Each counts once for every node that saves it.
  size_t saved_bytes() const;
  /// Records a stand-in for each saved tensor that may have one, and saves that instead. The cut can then keep whatever
  /// is smallest on the way from the one to the other.
  void save_stand_ins();

  /// Whether the segment should run now, because it is the last owner of much memory that the program has dropped.
  bool retains_too_much();

  /// Completes the trace by appending which values autograd has saved, and which the program still refers to. Returns
  /// the memory of the graph's inputs, which is valid until `run`.
  const std::vector<graph::Memory>& seal();
  /// Runs the plan, gives the lazy tensors their memory, and ties the saved tensors to what the cut has kept. The frame
  /// that it returns holds the values that escape.
  graph::Frame run(const std::shared_ptr<const Plan>& plan,
                   const FunctionRef<Ref<autograd::Packed>(const Tensor&)>* pack);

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

  /// An input that was copied from memory with external references.
  struct SharedCopy {
    const std::byte* source;
    DType dtype;
    int32_t place;
  };

  // In place of a position in `tracked_`, for operands of which no memory is read.
  static constexpr int32_t kNumber = -2;
  static constexpr int32_t kPrototype = -3;
  /// For each tensor among a call's arguments, its position in `tracked_`, or one of the two constants.
  using Operands = SmallVector<int32_t, 8>;

  int32_t find(const Storage& storage) const;
  int32_t track(Storage& storage, DType dtype, int64_t offset);
  int32_t track_operand(const Elements& operand);
  Operands track_operands(const Call& call, bool has_prototype);
  bool can_replace(const Call& call, const detail::TensorMeta& meta) const;
  void record_arguments(const Call& call, const Operands& operands);
  void record_write(const Tensor& target, bool replaces);
  void record_lazy_results(TensorList results);
  void track_lazy(const Ref<Storage>& storage, ValueId value);
  int64_t origin_for(const Elements& operand, int32_t place) const;
  static void materialize(Tracked& lazy, Ref<Storage>& made);
  static void release(Tracked& memory);
  void clear();

  const detail::Recorder* recorder_ = nullptr;
  Trace trace_;
  std::vector<Tracked> tracked_;
  InputTable input_places_;
  std::vector<SharedCopy> copies_;
  std::vector<Ref<LazySavedTensor>> saved_;
  std::vector<Ref<SavedValues>> consumed_;  ///< Those that a recorded pass reads, whose releases wait for `seal`.
  std::vector<graph::Memory> inputs_;
  bool sizes_vary_ = false;
  /// The size of the inputs that were added since `retains_too_much` last scanned them all.
  size_t unaudited_bytes_ = 0;
  size_t least_allocated_ = SIZE_MAX;  ///< The smallest `allocated_bytes()` that those scans have seen.
};

}  // namespace pullback::capture
