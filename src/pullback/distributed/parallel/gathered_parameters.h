// The unsharded parameters of a sharded unit: their memory, and how values pass between it and the shards.
#pragma once

#include "pullback/core/pager.h"
#include "pullback/distributed/dtensor/dtensor.h"

namespace pullback::distributed::detail {

/// The unsharded parameters stay the same tensors, so what autograd has saved of them is right again after a gather.
/// While they are released, their storages ask the pager for their contents.
class GatheredParameters {
 public:
  /// They start released. `number` tells the unit from the others of the group.
  GatheredParameters(TensorList shards, TensorList unsharded, Group group, int64_t number,
                     pullback::detail::Pager& pager);
  GatheredParameters(const GatheredParameters&) = delete;
  GatheredParameters& operator=(const GatheredParameters&) = delete;
  ~GatheredParameters();

  bool is_resident() const { return is_resident_; }

  /// Gives the unsharded parameters the present values of the shards. It always communicates: whether a shard has
  /// changed can differ between the ranks, and so cannot decide that.
  void gather();
  /// Unless `keeps_memory`, their memory is freed too.
  void release(bool keeps_memory = false);

  /// Copies this rank's rows of each whole that has been written to into its shard.
  void keep_writes();
  /// Throws unless all ranks have made the same writes since the unit's last collective.
  void compare_writes();
  /// Counts a write to each whole whose shard has had one, so that autograd refuses what it has saved of the old value.
  void note_writes_to_shards();

  /// Freezes or unfreezes each whole or shard whose counterpart has been frozen or unfrozen since the last call.
  void share_requires_grad();

  /// Starts a collective of the unit. Waiting for it throws unless all ranks have started it for this unit, and have
  /// made the same writes to the unsharded parameters.
  comm::Work start(Collective collective);
  static void wait(const comm::Work& work);

  /// Each member's rows of the local part of a whole, or of its gradient.
  Tensors pieces_of(const Tensor& whole) const;

 private:
  struct Entry;
  /// The units that have a whole for one shard, as they do for a weight that is tied between them.
  using Holders = std::vector<std::pair<GatheredParameters*, Entry*>>;

  struct Entry {
    Tensor shard;
    Tensor whole;
    Tensor original;  ///< The elements that `whole` had at first, which it gets back if its `data` is assigned.
    std::shared_ptr<Holders> holders;
    uint32_t shard_version = 0;
    bool requires_grad = false;  ///< As both last agreed.
    // As they were when the whole and the shard last agreed.
    uint32_t whole_writes = 0;
    uint32_t shard_writes = 0;
    // Of the whole's elements, once it has been written to: now, and when the ranks last had the same. A write that
    // changes nothing, such as a checkpoint's second one, may so be made by some ranks alone.
    std::optional<size_t> digest = {};
    std::optional<size_t> shared_digest = {};
  };

  static std::shared_ptr<Holders> holders_of(const Tensor& shard);
  static bool may_be_written(const Entry& entry);
  static void note_agreement(Entry& entry);
  void keep_writes(Entry& entry);

  std::vector<Entry> entries_;
  Group group_;
  int64_t number_;
  pullback::detail::Pager& pager_;
  bool is_resident_ = true;
  bool has_values_ = false;  ///< Their memory holds what was gathered, although they may be released.
};

}  // namespace pullback::distributed::detail
