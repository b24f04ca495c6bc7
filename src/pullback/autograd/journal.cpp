#include "pullback/autograd/journal.h"

#include <unordered_set>

#include "pullback/autograd/checkpoint.h"
#include "pullback/autograd/history.h"
#include "pullback/autograd/observer.h"

namespace pullback::autograd::detail {
namespace {

using pullback::detail::is_written;
using StorageSet = std::unordered_set<const pullback::detail::Storage*>;

/// Calls `visit(tensor, is_written)` for each tensor whose elements the call uses.
void for_each_use(const Call& call, FunctionRef<void(const Tensor&, bool)> visit) {
  if (call.op.is_view()) return;
  for (size_t i = call.op.first_is_model && !call.in_place ? 1 : 0; i < call.args.size(); ++i) {
    for (const Tensor& tensor : call.args[i].tensors()) {
      if (!tensor.impl()->is_number) visit(tensor, is_written(call, i));
    }
  }
}

/// Of a random op. The offset follows it.
size_t seed_position(const Op& op) {
  return std::ranges::find(op.params(), "seed", &pullback::detail::Param::name) - op.params().begin();
}

/// Within its scope, the journal's own copies are nothing that autograd or another checkpoint has to know of.
struct Bookkeeping {
  NoGrad no_grad;
  Scoped<Observer*> unobserved{pullback::detail::thread_state.observer, nullptr};
};

}  // namespace

class Journal::Recording final : public Observer {
 public:
  Recording(Journal& journal, TensorList arguments) : journal_(journal) {
    for (const Tensor& argument : arguments) own_.insert(&argument.impl()->storage->root());
  }

  bool has_read(const Storage& storage) const { return read_roots_.contains(&storage.root()); }

 private:
  Tensors observe(const Call& call) override {
    for_each_use(call, [&](const Tensor& tensor, bool written) {
      const Ref<Storage>& storage = tensor.impl()->storage;
      if (own_.contains(&storage->root())) return;
      if (written) {
        const Bookkeeping unseen;
        const Tensor target = untracked_data(tensor);
        journal_.writes_.push_back({target, target.clone(), storage});
      } else if (read_.insert(storage.get()).second) {
        read_roots_.insert(&storage->root());
        journal_.reads_.push_back({storage, storage->version(), tensor.dtype(), tensor.shape().copy(), &call.op});
      }
    });
    if (call.op.is_random && journal_.repeats_draws_) {
      const Args draw = call.args.from(seed_position(call.op));
      journal_.draws_.push_back(
          {static_cast<uint64_t>(draw[0].as<int64_t>()), static_cast<uint64_t>(draw[1].as<int64_t>())});
    }
    Tensors results = pass_on(call);
    for (const Tensor& result : call.op.is_view() || call.in_place ? TensorList() : TensorList(results)) {
      if (result.defined()) own_.insert(&result.impl()->storage->root());
    }
    return results;
  }

  Journal& journal_;
  StorageSet own_;  ///< The roots of the arguments, and of what the run has made.
  StorageSet read_;
  StorageSet read_roots_;
};

class Journal::Replaying final : public Observer {
 public:
  explicit Replaying(const Journal& journal) : journal_(journal) {}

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
    if (!call.op.is_random || draws++ >= journal_.draws_.size()) return pass_on(call);
    SmallVector<Arg, 8> args(call.args.begin(), call.args.end());
    const size_t seed = seed_position(call.op);
    args[seed] = static_cast<int64_t>(journal_.draws_[draws - 1].seed);
    args[seed + 1] = static_cast<int64_t>(journal_.draws_[draws - 1].offset);
    return pass_on(call.with(args));
  }

  const Journal& journal_;
};

void Journal::record(TensorList arguments, FunctionRef<void()> function) {
  const Recording recording(*this, arguments);
  function();
  for (Write& write : writes_) {
    write.version = write.storage->version();
    if (!recording.has_read(*write.storage)) write.before = {};
  }
  std::erase_if(reads_, [](const Read& read) {
    return read.storage->use_count() == 1 || read.storage->version() != read.version;
  });
  // State that was written before it was read has the version that it was read at.
  for (const Write& write : writes_)
    std::erase_if(reads_, [&](const Read& read) { return read.storage == write.storage; });
}

void Journal::check_reads() const {
  for (const Read& read : reads_) {
    check(read.storage->version() == read.version,
          "checkpoint: the {} tensor of shape {} that {} read in the first run has been modified by an inplace "
          "operation since, so the second run would compute other values. Write to it after the backward pass, or give "
          "the function a clone()",
          read.dtype, read.shape, read.reader->public_name());
  }
}

void Journal::replay(FunctionRef<void()> function) {
  check_reads();
  while (!try_replay(function)) {
  }
}

bool Journal::try_replay(FunctionRef<void()> function) {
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
    function();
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
  return was_alike;
}

// If other code has written to the state since the first run, the second must not be believed where it has saved that.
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
