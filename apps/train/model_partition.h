// The part of a model that one rank holds under data, tensor and pipeline parallelism.
#pragma once

#include <vector>

#include "apps/models/gpt2/model.h"
#include "apps/train/parallelism.h"

namespace pullback::apps {

/// In a run on one rank, the partition is the whole model. Its functions communicate, so all ranks must make the same
/// calls.
class ModelPartition {
 public:
  /// `model` must come with all its weights. The constructor frees those that only other ranks need.
  ModelPartition(Gpt2& model, const Parallelism& parallelism, const pipelining::Schedule& schedule);

  /// The mesh of all ranks, whose dims are "pipeline", "data" and "tensor".
  const distributed::Mesh& mesh() const { return mesh_; }

  /// Runs one stage. The first stage takes tokens and the last returns logits; between stages `x` is the hidden state.
  Tensor forward(int stage, Tensor x) const;

  /// The tensors that this rank's optimizer updates: either the matrices, or the vectors.
  std::vector<Tensor> parameters(bool matrices) const;
  /// The objects that average the gradients of those tensors over the data-parallel replicas.
  std::vector<distributed::GradientSync*> syncs() const;

  /// Call this after a step's backward passes. It sums the gradients of a tied embedding over its two ranks, clips all
  /// gradients, and returns the norm that they had.
  Tensor finish_gradients(double max_norm) const;

  // These two gather full tensors on the main rank, under the names that they have in a run on one rank. The other
  // ranks get an empty result.
  StateDict gather_weights() const;
  StateDict gather_state(const optim::Optimizer& optimizer) const;
  /// Gives `optimizer` this rank's part of a state that `gather_state` returned. Every rank passes the `whole` state.
  void scatter_state(const StateDict& whole, optim::Optimizer& optimizer) const;

 private:
  struct Weight {
    std::string name;
    Shape shape;
    int block;                ///< -1 outside the blocks.
    std::vector<int> owners;  ///< The pipeline ranks that hold it: two for an embedding that is tied to the head.
    Tensor local = {};        ///< This rank's part, which is undefined unless the rank is an owner.
  };

  int first_block(int stage) const;
  void list_weights(const pipelining::Schedule& schedule);
  void shard_weights();
  /// Cuts a weight, or anything shaped like it, for tensor parallelism.
  Tensor cut(const Weight& weight, const Tensor& whole) const;
  Tensor gather(const Weight& weight, const Tensor& local) const;
  /// Calls `part` while the weights of `block` are unsharded. Block -1 stands for the embeddings and the head.
  Tensor run_part(int block, const Tensor& x, FunctionRef<Tensor()> part) const;

  Gpt2& model_;
  distributed::Mesh mesh_;
  int stages_;
  bool shard_;
  std::vector<Weight> weights_;  ///< In the optimizer's order: the matrices, and then the vectors.
  std::optional<distributed::Group> tied_;
  std::unique_ptr<distributed::DataParallel> replicas_;
  std::map<int, std::shared_ptr<distributed::ShardedUnit>> units_;
};

}  // namespace pullback::apps
