#include "pullback/distributed/parallel/gathered_parameters.h"

#include <map>
#include <mutex>

#include "pullback/autograd/history.h"
#include "pullback/compiler/capture/outside_capture.h"
#include "pullback/core/op/kernel_support.h"
#include "pullback/distributed/collectives/operations.h"
#include "pullback/distributed/dtensor/dtensor_state.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/where.h"

namespace pullback::distributed::detail {
namespace {

using pullback::detail::Storage;

constexpr std::string_view kShardingBreak = "sharded parameters are gathered or released";

Storage& memory_of(const Tensor& tensor) { return part_of(tensor).impl()->storage->root(); }

/// The bytes of a contiguous tensor. This reads the memory directly, so it works while the storage is evicted.
std::string_view bytes_of(const Tensor& tensor) {
  const int64_t size = item_size(tensor.dtype());
  return {reinterpret_cast<const char*>(tensor.impl()->storage->data()) + tensor.geometry().offset.value() * size,
          static_cast<size_t>(tensor.numel() * size)};
}

size_t digest_of(const Tensor& tensor) { return std::hash<std::string_view>()(bytes_of(tensor)); }

/// Runs the unit's own work, which no transform, mode or trace may see.
void unobserved(FunctionRef<void()> work) {
  compiler::outside_capture(kShardingBreak, [&] {
    const Scoped plain_state(pullback::detail::thread_state, {.grad_enabled = false});
    work();
  });
}

}  // namespace

GatheredParameters::GatheredParameters(TensorList shards, TensorList unsharded, Group group, int64_t number,
                                       pullback::detail::Pager& pager)
    : group_(group), number_(number), pager_(pager) {
  for (size_t i = 0; i < shards.size(); ++i) {
    note_agreement(entries_.emplace_back(
        shards[i], unsharded[i], Tensor(unsharded[i].impl()->alias()), holders_of(shards[i]),
        shards[i].impl()->storage->version(), unsharded[i].requires_grad()));
  }
  for (Entry& entry : entries_) entry.holders->emplace_back(this, &entry);
  release();
}

GatheredParameters::~GatheredParameters() {
  for (const Entry& entry : entries_) {
    std::erase_if(*entry.holders, [this](const auto& holder) { return holder.first == this; });
    if (!is_resident_) memory_of(entry.original).evict(nullptr);
  }
}

std::shared_ptr<GatheredParameters::Holders> GatheredParameters::holders_of(const Tensor& shard) {
  static std::mutex mutex;
  static std::map<const void*, std::weak_ptr<Holders>> by_shard;
  const std::scoped_lock lock(mutex);
  std::erase_if(by_shard, [](const auto& each) { return each.second.expired(); });
  std::shared_ptr<Holders> holders = by_shard[shard.impl()].lock();
  if (!holders) by_shard[shard.impl()] = holders = std::make_shared<Holders>();
  return holders;
}

Tensors GatheredParameters::pieces_of(const Tensor& parameter, const Tensor& shard) const {
  const int axis = placements_of(shard).back().axis;
  Tensors pieces;
  for (int member = 0; member < group_.size(); ++member) {
    const Range range = shard_of({0, parameter.size(axis)}, group_.size(), member);
    Geometry geometry = parameter.geometry();
    geometry.shape[axis] = range.length;
    geometry.offset += range.length > 0 ? geometry.strides[axis] * range.first : 0;
    pieces.push_back(pullback::detail::plain_view(parameter, std::move(geometry)));
  }
  return pieces;
}

void GatheredParameters::note_agreement(Entry& entry) {
  entry.shard_writes = memory_of(entry.shard).writes();
  entry.unsharded_writes = memory_of(entry.original).writes();
  memory_of(entry.original).capture().has_new_external_ref = false;
}

void GatheredParameters::note_writes_to_shards() {
  for (Entry& entry : entries_) {
    const uint32_t version = entry.shard.impl()->storage->version();
    if (std::exchange(entry.shard_version, version) == version) continue;
    const uint32_t before = memory_of(entry.original).writes();
    autograd::increment_version(entry.unsharded);
    entry.unsharded_writes += memory_of(entry.original).writes() - before;
  }
}

void GatheredParameters::share_requires_grad() {
  for (Entry& entry : entries_) {
    const Tensor& changed = entry.unsharded.requires_grad() != entry.requires_grad ? entry.unsharded : entry.shard;
    entry.requires_grad = changed.requires_grad();
    entry.unsharded.impl()->requires_grad = entry.shard.impl()->requires_grad = entry.requires_grad;
  }
}

void GatheredParameters::gather() {
  if (entries_.empty()) return;
  for (const Entry& entry : entries_) {
    for (const auto& [unit, tied] : *entry.holders) {
      if (unit->has_values_ && may_be_written(*tied)) unobserved([&] { unit->keep_writes(*tied); });
    }
  }
  note_writes_to_shards();
  unobserved([&] {
    const Tensors prefetched = take_prefetched();
    Tensors wholes;
    for (Entry& entry : entries_) {
      memory_of(entry.original).make_resident();
      wholes.push_back(part_of(entry.original));
      note_agreement(entry);
    }
    is_resident_ = has_values_ = true;
    for (size_t i = 0; i < prefetched.size(); ++i) pullback::detail::copy_elements(wholes[i], prefetched[i]);
    try {
      if (prefetched.empty()) wait(start_gather(wholes));
    } catch (...) {
      // The memory is not freed, because messages may still arrive in it.
      release(true);
      has_values_ = false;
      throw;
    }
    for (Entry& entry : entries_) {
      if (entry.digest) entry.digest = entry.shared_digest = digest_of(part_of(entry.original));
    }
  });
}

comm::Work GatheredParameters::start_gather(TensorList wholes) {
  Collective call{Collective::all_gather, group_};
  for (size_t i = 0; i < entries_.size(); ++i) {
    const Tensors pieces = pieces_of(wholes[i], entries_[i].shard);
    call.outputs.append(pieces.begin(), pieces.end());
    call.inputs.push_back(part_of(entries_[i].shard).to(wholes[i].dtype()));
  }
  return start(std::move(call));
}

bool GatheredParameters::gains_from_prefetch() const { return !exchanges_directly(group_); }

void GatheredParameters::prefetch() {
  // A write to a tied parameter reaches the shards of only those ranks whose part it changes.
  const auto is_tied = [](const Entry& entry) { return entry.holders->size() > 1; };
  if (entries_.empty() || is_resident_ || has_values_ || prefetch_ || std::ranges::any_of(entries_, is_tied)) return;
  unobserved([&] {
    Prefetch started;
    for (const Entry& entry : entries_) {
      const Tensor shard = part_of(entry.shard);
      Storage& memory = memory_of(shard);
      memory.capture().has_new_external_ref = memory.capture().external_refs > 0;
      started.sources.push_back({shard, memory.writes(), digest_of(shard.contiguous())});
      started.wholes.push_back(pullback::detail::allocate_tensor(
          part_of(entry.original).shape().copy(), {}, entry.original.dtype(), Device::cpu));
    }
    started.work = start_gather(started.wholes);
    prefetch_ = std::move(started);
  });
}

Tensors GatheredParameters::take_prefetched() {
  const std::optional<Prefetch> taken = std::exchange(prefetch_, std::nullopt);
  if (!taken) return {};
  wait(taken->work);
  for (size_t i = 0; i < entries_.size(); ++i) {
    const auto& [shard, writes, digest] = taken->sources[i];
    const Storage& memory = memory_of(shard);
    if (&memory_of(entries_[i].shard) != &memory || memory.writes() != writes) return {};
    // One rank alone may read its shard through an array, and must then not gather again.
    if (memory.capture().has_new_external_ref && digest != digest_of(shard.contiguous())) return {};
  }
  return taken->wholes;
}

void GatheredParameters::release(bool keeps_memory) {
  if (const std::optional<Prefetch> dropped = std::exchange(prefetch_, std::nullopt)) wait(dropped->work);
  if (entries_.empty() || (!is_resident_ && !has_values_)) return;
  keep_writes();
  compiler::outside_capture(kShardingBreak, [&] {
    for (const Entry& entry : entries_) {
      Storage& memory = memory_of(entry.original);
      memory.evict(&pager_);
      if (!keeps_memory) memory.free_evicted();
    }
  });
  is_resident_ = false;
  has_values_ &= keeps_memory;
}

bool GatheredParameters::may_be_written(const Entry& entry) {
  const Storage& memory = memory_of(entry.original);
  return &memory_of(entry.unsharded) != &memory || memory.writes() != entry.unsharded_writes ||
         memory.capture().has_new_external_ref || memory.capture().external_refs > 0;
}

void GatheredParameters::keep_writes() {
  for (Entry& entry : entries_) {
    if (has_values_ && may_be_written(entry)) unobserved([&] { keep_writes(entry); });
  }
}

void GatheredParameters::keep_writes(Entry& entry) {
  Storage& memory = memory_of(entry.original);
  const Tensor local = part_of(entry.original);
  const bool was_evicted = memory.is_evicted();
  memory.make_resident();
  if (&memory_of(entry.unsharded) != &memory) {
    const Tensor assigned = entry.unsharded.detach();
    autograd::set_data(entry.unsharded, entry.original);
    check<NotImplementedError>(
        assigned.shape() == entry.unsharded.shape() && assigned.dtype() == entry.unsharded.dtype(),
        "a gathered parameter cannot change from {} of shape {} to {} of shape {}", entry.unsharded.dtype(),
        entry.unsharded.shape(), assigned.dtype(), assigned.shape());
    autograd::untracked_data(entry.original).copy_(assigned);
  }
  // If no op has written to it, an external reference such as a NumPy array has had its address, and may only have read
  // it.
  const bool is_written = memory.writes() != entry.unsharded_writes;
  const bool is_shard_written = memory_of(entry.shard).writes() != entry.shard_writes;
  const Tensor own = pieces_of(local, entry.shard)[group_.rank()].contiguous();
  if (is_written) entry.digest = digest_of(local);
  const Tensor shard = part_of(entry.shard), gathered = shard.to(own.dtype()).contiguous();
  const bool differs = bytes_of(own) != bytes_of(gathered);
  if (differs && !is_shard_written) {
    // Under mixed precision, the elements that have not changed keep the shard's precision.
    autograd::untracked_data(shard).copy_(shard.dtype() == own.dtype() ? own : where(eq(own, gathered), shard, own));
  }
  note_agreement(entry);
  for (const auto& [unit, tied] : *entry.holders) {
    if (unit == this || !unit->is_resident_ || is_shard_written || may_be_written(*tied)) continue;
    autograd::untracked_data(part_of(tied->original)).copy_(local);
    note_agreement(*tied);
  }
  if (was_evicted) memory.evict(&pager_);
  check(!(differs && is_written && is_shard_written),
        "a sharded parameter of shape {} has been written to both as a whole and as a shard, and only the second write "
        "is kept. Call reshard() between the two",
        entry.unsharded.shape());
}

void GatheredParameters::compare_writes() {
  if (!entries_.empty()) wait(start({Collective::barrier, group_}));
}

comm::Work GatheredParameters::start(Collective collective) {
  auto signature = static_cast<uint64_t>(number_ + 1);
  for (Entry& entry : entries_) {
    const bool has_changed = std::exchange(entry.shared_digest, entry.digest) != entry.digest;
    signature = 31 * signature + (has_changed ? entry.digest.value_or(0) : 0);
  }
  collective.tag = static_cast<int64_t>(signature);
  return distributed::start(collective);
}

void GatheredParameters::wait(const comm::Work& work) {
  try {
    distributed::wait(work);
  } catch (const comm::MismatchError& error) {
    fail(
        "{}. All ranks must run the same sharded modules in the same order, and a write to a gathered parameter must "
        "be the same on all of them",
        error.what());
  }
}

}  // namespace pullback::distributed::detail
