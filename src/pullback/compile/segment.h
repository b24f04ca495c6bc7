// The calls that have been deferred since compiled code last ran, and the memory that they touch.
#pragma once

#include <unordered_map>

#include "pullback/compile/slot.h"
#include "pullback/compile/trace.h"

namespace pullback::capture {

/// It is recorded, then sealed, then run. If it is destroyed before it has run, its placeholders raise when used.
class Segment {
 public:
  explicit Segment(const detail::Recorder& recorder) : recorder_(recorder) {}
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  const Trace& trace() const { return trace_; }
  bool is_empty() const { return trace_.call_count() == 0 && slots_.empty(); }
  /// Whether a tensor that it reads was marked as having sizes that vary.
  bool sizes_vary() const { return sizes_vary_; }

  bool touches(const Storage& storage) const { return find(storage) != graph::kNone; }
  /// Whether the memory will hold something else once this has run.
  bool changes(const Storage& storage) const;

  /// Whether a call's memory lets it wait. What other code can see must be written at once, and read at once unless
  /// it is small enough to copy.
  static bool can_defer(const Call& call);
  /// If the call `can_fail`, it is never removed, and keeps its order with writes to real tensors.
  Tensors record(const Call& call, detail::TensorMetas& metas, bool can_fail);
  void save(Ref<Slot> slot);

  /// Whether it keeps so much memory alive that the program has let go of, that it should run now.
  bool hoards();

  /// Ends the trace with what the tape has saved and what is still alive.
  void seal();
  /// Returns the frame, in which the values that escape are, after giving placeholders their memory and slots their
  /// crossing.
  graph::Frame run(const std::shared_ptr<const Plan>& plan,
                   const FunctionRef<Ref<autograd::Packed>(const Tensor&)>* pack);

  /// Once it is sealed, and until it runs.
  const std::vector<graph::Memory>& inputs() const { return inputs_; }

 private:
  /// A memory that the segment reads, writes or makes.
  struct Watched {
    Ref<Storage> storage;
    ValueId value;       ///< What it holds after the calls so far.
    int64_t origin = 0;  ///< An input's windows count from its first, so that other slices of it make the same trace.
    bool is_input = false;
    bool written = false;
  };

  int32_t find(const Storage& storage) const;
  int32_t watch(Storage& storage, DType dtype, int64_t offset);
  int32_t watch_operand(const Tensor& tensor);
  bool can_replace(const Call& call, const detail::TensorMeta& meta) const;
  void record_write(const Tensor& target, bool replaces);
  void record_placeholder(const Tensor& result);
  static void fulfil(Watched& placeholder, Ref<Storage>& made);
  static void release(Watched& memory);

  const detail::Recorder& recorder_;
  Trace trace_;
  std::vector<Watched> watched_;
  std::unordered_map<const Storage*, int32_t> input_places_;
  std::vector<Ref<Slot>> slots_;
  std::vector<graph::Memory> inputs_;
  bool sizes_vary_ = false;
  size_t unaudited_bytes_ = 0;         ///< Of the inputs that have come since `hoards` last looked at them all.
  size_t least_allocated_ = SIZE_MAX;  ///< The least that the process has had allocated at those times.
};

}  // namespace pullback::capture
