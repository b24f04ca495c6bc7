// The unsharded parameters of a sharded unit: their memory, and how values pass between it and the shards.
#pragma once

#include "pullback/core/pager.h"
#include "pullback/distributed/dtensor/dtensor.h"

namespace pullback::distributed::detail {

/// The unsharded parameters always stay the same tensors, so those that autograd has saved are valid again after a
/// gather. While they are released, their storages are evicted, and reading one calls the pager.
class GatheredParameters {
 public:
  /// The parameters start released. `number` distinguishes the unit from the others of the group.
  GatheredParameters(TensorList shards, TensorList unsharded, Group group, int64_t number,
                     pullback::detail::Pager& pager);
  GatheredParameters(const GatheredParameters&) = delete;
  GatheredParameters& operator=(const GatheredParameters&) = delete;
  ~GatheredParameters();

  bool is_resident() const { return is_resident_; }

  /// Gives the unsharded parameters the present values of the shards. It communicates even if this rank's shards are
  /// unchanged, because another rank's may have changed.
  void gather();
  /// Starts the next `gather` in the background, unless the parameters are resident. If the shards are written to in
  /// between, which all ranks must then do, that `gather` starts again.
  void prefetch();
  /// Whether a gather spends its time waiting, which computation could fill. A direct exchange keeps the core busy.
  bool gains_from_prefetch() const;
  /// Evicts the unsharded parameters, and frees their memory unless `keeps_memory` is set. It drops what was
  /// prefetched.
  void release(bool keeps_memory = false);

  /// For each unsharded parameter that has been written to, copies this rank's part into its shard.
  void keep_writes();
  /// Throws unless all ranks have made the same writes since the unit's last collective.
  void compare_writes();
  /// Bumps the version of each unsharded parameter whose shard has been written to, so that autograd rejects a saved
  /// reference to the old value.
  void note_writes_to_shards();

  /// If `requires_grad` has changed on an unsharded parameter or on its shard, copies it to the other.
  void share_requires_grad();

  /// Starts a collective of the unit. Waiting for it throws unless all ranks have started it for this unit, and have
  /// made the same writes to the unsharded parameters.
  comm::Work start(Collective collective);
  static void wait(const comm::Work& work);

  /// Splits the local part of an unsharded parameter, or of its gradient, into each member's shard. `shard` is this
  /// rank's, which tells the axis.
  Tensors pieces_of(const Tensor& parameter, const Tensor& shard) const;

 private:
  struct Entry;
  /// The units that have an unsharded parameter for one shard. There are several if a weight is tied between units.
  using Holders = std::vector<std::pair<GatheredParameters*, Entry*>>;

  struct Entry {
    Tensor shard;
    Tensor unsharded;
    /// An alias of the unsharded parameter's own memory. If the parameter's `data` is assigned, the new values are
    /// copied here and the parameter is pointed back at it.
    Tensor original;
    std::shared_ptr<Holders> holders;
    uint32_t shard_version = 0;
    bool requires_grad = false;  ///< The value at the last `share_requires_grad`.
    // The `writes()` of the unsharded parameter and of the shard when the two last had the same values.
    uint32_t unsharded_writes = 0;
    uint32_t shard_writes = 0;
    // Hashes of the unsharded parameter's elements, set once it has been written to: the present hash, and the one at
    // the unit's last collective. The ranks compare only hashes that have changed. So a write that changes nothing,
    // such as one repeated by a checkpoint's second run, may be made by only some ranks.
    std::optional<size_t> digest = {};
    std::optional<size_t> shared_digest = {};
  };

  /// A gather that has started. It fills memory of its own, so that nothing can read a parameter that is half there.
  struct Prefetch {
    struct Source {
      Tensor shard;  ///< The local part.
      uint32_t writes;
      size_t digest;  ///< Shows a write that `writes` does not count, such as one through a NumPy array.
    };

    comm::Work work;
    Tensors wholes;
    std::vector<Source> sources;
  };

  /// Starts to gather the shards into one local tensor for each parameter.
  comm::Work start_gather(TensorList wholes);
  /// Waits for the prefetched values and returns them, or none if they are not those of the shards any more.
  Tensors take_prefetched();

  static std::shared_ptr<Holders> holders_of(const Tensor& shard);
  static bool may_be_written(const Entry& entry);
  static void note_agreement(Entry& entry);
  void keep_writes(Entry& entry);

  std::vector<Entry> entries_;
  Group group_;
  int64_t number_;
  pullback::detail::Pager& pager_;
  std::optional<Prefetch> prefetch_;
  bool is_resident_ = true;
  bool has_values_ = false;  ///< The memory still holds the gathered values, even if they are released.
};

}  // namespace pullback::distributed::detail
