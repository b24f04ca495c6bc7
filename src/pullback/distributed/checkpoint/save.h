// The steps of saving a checkpoint. The first rank of the group plans it and commits it: each other rank tells only
// that rank what it has, and hears only what it is to write.
#pragma once

#include "pullback/distributed/checkpoint/index.h"
#include "pullback/distributed/collectives/group.h"

namespace pullback::distributed::detail {

/// What one rank brings to a checkpoint.
struct Contribution {
  struct Part {
    Tensor local;
    Box box;
    std::vector<int64_t> global_shape;
  };

  /// Takes this rank's part of each tensor, or a copy of it. It communicates only to reduce partial DTensors.
  void add(const StateDict& tensors, bool copies);

  std::filesystem::path folder;
  io::Metadata values = {};
  /// For the weights of pipeline stages, the stage. Two stages may share a name only for weights that are equal.
  std::map<std::string, int64_t> stages = {};
  bool overwrites = true;
  /// Why this rank has nothing to bring. It still takes part, so that the others fail with it.
  std::string failure = {};
  std::map<std::string, Part> parts = {};
};

/// All members call it. If it fails on any, it throws on all. A group of one does not communicate or start MPI.
void write_checkpoint(Contribution own, Group group);

}  // namespace pullback::distributed::detail
