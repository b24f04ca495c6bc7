#include "pullback/autograd/checkpoint/journal.h"

#include <cstring>
#include <unordered_map>
#include <unordered_set>

#include "pullback/autograd/checkpoint/checkpoint.h"
#include "pullback/autograd/checkpoint/observer.h"
#include "pullback/autograd/history.h"
#include "pullback/ops/random/twister.h"
#include "pullback/sym/shape_math.h"

namespace pullback::autograd::detail {
namespace {

using pullback::detail::is_written, pullback::detail::Snapshot, pullback::detail::TensorImpl;
/// A set of root storages; see `Storage::root`.
using StorageSet = std::unordered_set<const pullback::detail::Storage*>;

/// A snapshot of memory that has an external reference, such as a NumPy array, is copied at once. So none is taken of
/// more bytes than this.
constexpr int64_t kLargestImmediateCopy = 1 << 20;
/// If the program dropped a tensor during the first run, the journal keeps it only to compare it with its replacement.
/// That is not worth more bytes than this.
constexpr size_t kLargestDroppedRead = 1 << 20;

/// Calls `visit(tensor, is_written)` for each tensor whose elements the call uses.
void for_each_use(const Call& call, FunctionRef<void(const Tensor&, bool)> visit) {
  if (call.op.is_view()) return;
  for (size_t i = call.op.first_is_prototype && !call.in_place ? 1 : 0; i < call.args.size(); ++i) {
    for (const Tensor& tensor : call.args[i].tensors()) {
      if (!tensor.impl()->is_number) visit(tensor, is_written(call, i));
    }
  }
}

/// False for an empty tensor, and under a mode such as `export`, where sizes may be symbols.
bool has_known_elements(const Tensor& tensor) {
  return pullback::detail::thread_state.mode == nullptr && tensor.numel() > 0;
}

/// Where the memory that a tensor spans begins and ends in its storage.
std::pair<int64_t, int64_t> bytes_of(const Tensor& tensor) {
  const auto& [shape, strides, offset] = tensor.geometry();
  const int64_t size = item_size(tensor.dtype());
  return {offset.value() * size, (offset + memory_span(shape, strides)).value() * size};
}

/// The position of a random op's seed argument. The offset is the next argument.
size_t seed_position(const Op& op) {
  return std::ranges::find(op.params(), "seed", &pullback::detail::Param::name) - op.params().begin();
}

/// The generator that a random op advances itself, or null if the op is a pure function of a seed.
Generator* generator_of(const Call& call) {
  const auto* found = std::ranges::find(call.args, Arg::Kind::generator, &Arg::kind);
  return found != call.args.end() ? found->as<Generator*>() : nullptr;
}

/// The state from which a random op is about to draw.
Generator::State state_of_draw(const Call& call) {
  if (const Generator* generator = generator_of(call)) return generator->state();
  const Args draw = call.args.from(seed_position(call.op));
  return {static_cast<uint64_t>(draw[0].as<int64_t>()), static_cast<uint64_t>(draw[1].as<int64_t>())};
}

/// Within its scope, the journal's own copies are hidden from autograd and from enclosing checkpoints.
struct Bookkeeping {
  NoGrad no_grad;
  Scoped<Observer*> unobserved{pullback::detail::thread_state.observer, nullptr};
};

}  // namespace

Journal::Read::Read(const Tensor& tensor, const Op& reader)
    : root_(&tensor.impl()->storage->root()),
      writes_(root_->writes()),
      dtype_(tensor.dtype()),
      shape_(tensor.shape().copy()),
      reader_(&reader) {
  if (tensor.impl()->wrapper || tensor.device() != Device::cpu || tensor.requires_grad() || !has_known_elements(tensor))
    return;
  std::tie(begin_, end_) = bytes_of(tensor);
  if (root_->capture().external_refs == 0 || end_ - begin_ <= kLargestImmediateCopy)
    snapshot_ = Snapshot::of(*root_, begin_, end_);
}

void Journal::Read::cover(const Tensor& tensor) {
  if (!has_known_elements(tensor)) snapshot_ = nullptr;
  if (!snapshot_) return;
  const auto [begin, end] = bytes_of(tensor);
  if (begin >= begin_ && end <= end_) return;
  begin_ = std::min(begin_, begin);
  end_ = std::max(end_, end);
  if (snapshot_->copy().storage || Snapshot::of(*root_, begin_, end_) != snapshot_) snapshot_ = nullptr;
}

bool Journal::Read::has_changed() const {
  const auto [copy, first_byte] = snapshot_ ? snapshot_->copy() : Snapshot::Copy();
  if (!copy) return was_written();
  const Tensor start(make_ref<TensorImpl>(root_, Geometry{{}, {}, 0}, dtype_, Device::cpu));
  const auto* present = static_cast<const std::byte*>(start.data_ptr());
  return std::memcmp(present + begin_, copy->data() + (begin_ - first_byte), end_ - begin_) != 0;
}

void Journal::Read::check_unchanged() const {
  check(!has_changed(),
        "checkpoint: the {} tensor of shape {} that {} read in the first run has been modified by an inplace operation "
        "since, so the second run would compute other values. Write to it after the backward pass, or give the "
        "function a clone()",
        dtype_, shape_, reader_->public_name());
}

class Journal::Recording final : public Observer {
 public:
  Recording(Journal& journal, TensorList arguments) : journal_(journal) {
    for (const Tensor& argument : arguments) own_.insert(&argument.impl()->storage->root());
  }

  bool has_read(const Storage& storage) const { return reads_.contains(&storage.root()); }

 private:
  Tensors observe(const Call& call) override {
    for_each_use(call, [&](const Tensor& tensor, bool written) {
      const Ref<Storage>& storage = tensor.impl()->storage;
      if (own_.contains(&storage->root())) return;
      if (written) {
        const Bookkeeping unseen;
        const Tensor target = untracked_data(tensor);
        journal_.writes_.push_back({target, target.clone(), storage});
      } else if (const auto [place, is_new] = reads_.try_emplace(&storage->root(), journal_.reads_.size()); is_new) {
        journal_.reads_.emplace_back(tensor, call.op);
      } else {
        journal_.reads_[place->second].cover(tensor);
      }
    });
    journal_.operands_.add(call, [&](const Storage& root) { return reads_.contains(&root); });
    if (call.op.is_random && journal_.repeats_draws_) journal_.draws_.push_back(state_of_draw(call));
    Tensors results = pass_on(call);
    for (const Tensor& result : call.op.is_view() || call.in_place ? TensorList() : TensorList(results)) {
      if (result.defined()) own_.insert(&result.impl()->storage->root());
    }
    return results;
  }

  Journal& journal_;
  StorageSet own_;                                    ///< The arguments, and what the run has made.
  std::unordered_map<const Storage*, size_t> reads_;  ///< The place of each root in the journal.
};

class Journal::Replaying final : public Observer {
 public:
  explicit Replaying(const Journal& journal) : comparison(journal.operands_), journal_(journal) {}

  OperandLog::Comparison comparison;
  size_t draws = 0;
  StorageSet read_roots;
  StorageSet written_roots;

 private:
  Tensors observe(const Call& call) override {
    if (!journal_.writes_.empty()) {
      for_each_use(call, [&](const Tensor& tensor, bool written) {
        (written ? written_roots : read_roots).insert(&tensor.impl()->storage->root());
      });
    }
    return comparison.follow(call, [&] { return pass_on_with_first_draw(call); });
  }

  Tensors pass_on_with_first_draw(const Call& call) {
    if (!call.op.is_random || draws++ >= journal_.draws_.size()) return pass_on(call);
    const Generator::State& first = journal_.draws_[draws - 1];
    Generator* generator = generator_of(call);
    check<CheckpointError>(
        (generator != nullptr) == (first.twister != nullptr),
        "checkpoint: a generator has changed its engine since the first run, so its draws cannot be repeated");
    if (generator == &default_generator()) {
      // It must move on, for a checkpoint inside this one. The caller puts its present state back.
      generator->set_state(first);
      return pass_on(call);
    }
    if (generator != nullptr) {
      const pullback::detail::ScopedRandomState as_before(*generator, first);
      return pass_on(call);
    }
    SmallVector<Arg, 8> args(call.args.begin(), call.args.end());
    const size_t seed = seed_position(call.op);
    args[seed] = static_cast<int64_t>(first.seed);
    args[seed + 1] = static_cast<int64_t>(first.offset);
    return pass_on(call.with(args));
  }

  const Journal& journal_;
};

void Journal::record(TensorList arguments, FunctionRef<void()> function) {
  const Recording recording(*this, arguments);
  function();
  StorageSet written;
  for (Write& write : writes_) {
    written.insert(&write.storage->root());
    write.version = write.storage->version();
    if (!recording.has_read(*write.storage)) write.before = {};
  }
  // Stop watching large tensors that the program has dropped, and tensors that the run itself wrote. `was_written` also
  // catches writes that the observer did not see, such as those inside a custom op.
  std::erase_if(reads_, [&](const Read& read) {
    const Storage& root = read.root();
    return (root.use_count() == 1 && root.bytes() > kLargestDroppedRead) || written.contains(&root) ||
           read.was_written();
  });
  StorageSet kept;
  for (const Read& read : reads_) kept.insert(&read.root());
  operands_.keep_only([&](const Storage* root) { return kept.contains(root); });
}

void Journal::replay(FunctionRef<void(OperandLog::Comparison&)> function) {
  for (const Read& read : reads_) read.check_unchanged();
  while (!try_replay(function)) {
  }
}

bool Journal::try_replay(FunctionRef<void(OperandLog::Comparison&)> function) {
  Tensors present;
  SmallVector<bool, 8> is_foreign;
  {
    const Bookkeeping unseen;
    for (const Write& write : writes_) {
      present.push_back(write.target.clone());
      is_foreign.push_back(write.storage->version() != write.version);
    }
    for (auto write = writes_.rbegin(); write != writes_.rend(); ++write) {
      if (write->before.defined()) write->target.copy_(write->before);
    }
  }
  Replaying run(*this);
  try {
    function(run.comparison);
  } catch (...) {
    restore(present, is_foreign);
    throw;
  }
  restore(present, is_foreign);

  check<CheckpointError>(
      !repeats_draws_ || run.draws == draws_.size() || run.draws == 0,
      "checkpoint: the recomputation drew random numbers {} times, but the first run {}. If the function initialises "
      "something in its first call, call it once outside the checkpoint",
      run.draws, draws_.size());
  bool was_alike = true;
  for (Write& write : writes_) {
    const Storage* root = &write.storage->root();
    if (!write.before.defined() || !run.read_roots.contains(root) || run.written_roots.contains(root)) continue;
    write.before = {};
    was_alike = false;
  }
  if (was_alike) run.comparison.finish();
  return was_alike;
}

// Puts back the present values after a second run. `is_foreign` marks the tensors that other code has written since the
// first run. Their version is bumped, so that unpacking one that the second run saved throws.
void Journal::restore(TensorList present, ListRef<bool> is_foreign) {
  const Bookkeeping unseen;
  for (size_t i = 0; i < writes_.size(); ++i) {
    writes_[i].target.copy_(present[i]);
    if (is_foreign[i]) {
      writes_[i].storage->bump_version();
    } else {
      writes_[i].version = writes_[i].storage->version();
    }
  }
}

}  // namespace pullback::autograd::detail
