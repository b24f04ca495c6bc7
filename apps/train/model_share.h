// The weights of a model that one rank holds, and how they relate to the whole.
#pragma once

#include <vector>

#include "apps/gpt2/model.h"
#include "apps/train/parallelism.h"

namespace pullback::apps {

/// On one rank, it is the whole model. All ranks must make the same calls.
class ModelShare {
 public:
  /// Takes from `model`, which has all its values, those that this rank has no use for.
  ModelShare(Gpt2& model, const Parallelism& parallelism, const pipelining::Schedule& schedule);

  /// Its dims are "pipeline", "data" and "tensor".
  const distributed::Mesh& mesh() const { return mesh_; }

  /// One stage's forward pass, from the tokens or features to the features or logits.
  Tensor forward(int stage, Tensor x) const;

  /// What the optimizer updates.
  std::vector<Tensor> parameters(bool matrices) const;
  /// The data parallelism of those.
  std::vector<distributed::GradientSync*> syncs() const;

  /// Completes the gradients after a step's backward passes, clips them, and returns their norm.
  Tensor finish_gradients(double most_norm) const;

  // Whole tensors under the names that they have in a run on one rank. Only the lead gets any.
  StateDict gather_weights() const;
  StateDict gather_state(const optim::Optimizer& optimizer) const;
  /// The inverse, for which every rank has the whole.
  void scatter_state(const StateDict& whole, optim::Optimizer& optimizer) const;

 private:
  struct Weight {
    std::string name;
    Shape shape;
    int block;                ///< -1 outside the blocks.
    std::vector<int> owners;  ///< Places in the pipeline. The embedding has two if it is tied to the head.
    Tensor own = {};          ///< Undefined on other ranks.
  };

  int first_block(int stage) const;
  void list_weights(const pipelining::Schedule& schedule);
  void shard_weights();
  /// Cuts a weight, or anything shaped like it, for tensor parallelism.
  Tensor cut(const Weight& weight, const Tensor& whole) const;
  Tensor gather(const Weight& weight, const Tensor& own) const;
  /// Runs a block, or with -1 what lies outside them, with its whole weights.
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
