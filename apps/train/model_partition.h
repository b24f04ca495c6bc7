// The part of a model that one rank holds under data, tensor and pipeline parallelism.
#pragma once

#include <vector>

#include "apps/models/weight_files.h"
#include "apps/train/parallelism.h"

namespace pullback::apps {

/// In a run on one rank, the partition is the whole model. Its functions communicate, so all ranks must make the same
/// calls.
class ModelPartition {
 public:
  /// Loads the weights that this rank needs into `model`.
  ModelPartition(LanguageModel& model, const ModelDescription& description, Packing packing,
                 const Parallelism& parallelism, const pipelining::Schedule& schedule);

  /// The mesh of all ranks, whose dims are "pipeline", "data" and "tensor".
  const distributed::Mesh& mesh() const { return mesh_; }

  /// Runs one stage. The first stage takes tokens, and between stages `x` is the hidden state. The last stage passes
  /// that to `head`. With `recompute`, each block keeps only its input for the backward pass.
  Tensor forward(int stage, Tensor x, Pass pass, bool recompute, FunctionRef<Tensor(const Tensor&)> head) const;

  /// The tensors that this rank's optimizer updates: either the matrices, or the vectors.
  std::vector<Tensor> parameters(bool matrices) const;
  /// The objects that average the gradients of those tensors over the data-parallel replicas.
  std::vector<distributed::GradientSync*> syncs() const;

  /// Call this after a step's backward passes. It sums the gradients of a tied embedding over its two ranks, clips all
  /// gradients, and returns the norm that they had.
  Tensor finish_gradients(double max_norm) const;

  // These two gather the full tensors that train on the main rank, under the names that they have in a run on one rank.
  // The other ranks get an empty result.
  StateDict gather_weights() const;
  StateDict gather_state(const optim::Optimizer& optimizer) const;
  /// Gives `optimizer` this rank's part of a state that `gather_state` returned. Every rank passes the `whole` state.
  void scatter_state(const StateDict& whole, optim::Optimizer& optimizer) const;

 private:
  struct Trained {
    const Weight* weight;
    std::vector<int> owners;  ///< The pipeline ranks that hold it: two for an embedding that is tied to the head.
    Tensor local = {};        ///< What the optimizer updates, which is undefined unless this rank is an owner.
  };

  int first_block(int stage) const;
  std::vector<int> owners_of(const Weight& weight, const pipelining::Schedule& schedule) const;
  std::optional<distributed::Mesh> tensor_ranks() const;
  void shard_weights();
  /// Gathers a weight, or anything shaped like it. A `local` without axes is a count of steps.
  Tensor gather(const Trained& trained, const Tensor& local, ShapeRef shape) const;
  /// Calls `part` while the weights of `block` are unsharded. Block -1 stands for the embeddings and the head.
  Tensor run_part(int block, const Tensor& x, FunctionRef<Tensor()> part) const;

  LanguageModel& model_;
  distributed::Mesh mesh_;
  int stages_;
  bool shard_;
  std::vector<Trained> trained_;  ///< In the optimizer's order: the matrices, and then the vectors.
  std::optional<distributed::Group> tied_;
  std::unique_ptr<distributed::DataParallel> replicas_;
  std::map<int, std::shared_ptr<distributed::ShardedUnit>> units_;
};

}  // namespace pullback::apps
