// The part of a model that one rank holds under data, tensor and pipeline parallelism.
#pragma once

#include <vector>

#include "apps/models/weight_files.h"
#include "apps/train/model_layout.h"
#include "apps/train/parallelism.h"

namespace pullback::apps {

/// In a run on one rank, the partition is the whole model. Its functions communicate, so all ranks must make the same
/// calls. Beyond its share of the model, a rank holds only a few parts or tensors at any moment.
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

  /// As `LanguageModel::next_logits`. All ranks get the same result.
  Tensor next_logits(const Tensor& tokens, KeyValueCache& cache) const;

  /// The tensors that this rank's optimizer updates: either the matrices, or the vectors.
  std::vector<Tensor> parameters(bool matrices) const;
  /// What a pipeline should hold back until the end of a step, so that the replicas average their gradients only once.
  /// Sharded parts are not among them: they would keep all their weights and gradients until then.
  std::vector<distributed::GradientSync*> syncs() const;

  /// Call this after a step's backward passes. It sums the gradients of a tied embedding over its two ranks, clips all
  /// gradients, and returns the norm that they had.
  Tensor finish_gradients(double max_norm) const;

  /// The name of a weight that holds NaN or infinity, or values so large that a sum of them could overflow.
  std::optional<std::string> find_non_finite() const;

  // These two have the full tensors that train, under the names that they have in a run on one rank. Fetching one
  // gathers it on the main rank, and gives the other ranks an undefined tensor.
  io::TensorSource whole_weights() const;
  io::TensorSource whole_state(const optim::Optimizer& optimizer) const;
  /// Gives `optimizer` this rank's part of a saved `whole_state`.
  void load_state(io::SafetensorsReader& file, optim::Optimizer& optimizer) const;

 private:
  struct Trained {
    const Weight* weight;
    std::vector<int> owners;  ///< The pipeline ranks that hold it.
    Tensor local = {};        ///< What the optimizer updates, which is undefined unless this rank is an owner.
  };
  /// One tensor of the optimizer's state.
  struct StateEntry {
    const Trained* trained;
    Shape shape;             ///< Of the whole tensor. A count of steps has no axes.
    std::string local_name;  ///< In this rank's optimizer, if it is an owner.
  };

  std::optional<distributed::Mesh> tensor_ranks() const;
  /// Shards the weights that this rank has of a part, and adds each one's shard to `shards`.
  void shard_part(int part, std::map<const Weight*, Tensor>& shards);
  /// By their names in a run on one rank.
  std::map<std::string, StateEntry> state_entries() const;
  /// Gathers a weight, or anything shaped like it. A `local` without axes is a count of steps.
  Tensor gather(const Trained& trained, const Tensor& local, ShapeRef shape) const;

  LanguageModel& model_;
  ModelLayout layout_;
  distributed::Mesh mesh_;
  bool shard_;
  std::vector<Trained> trained_;  ///< In the optimizer's order: the matrices, and then the vectors.
  std::optional<distributed::Group> tied_;
  std::unique_ptr<distributed::DataParallel> replicas_;
  std::map<int, std::shared_ptr<distributed::ShardedUnit>> parts_;
  /// For each stage, a unit without weights. The parts that run within it prefetch each other's weights.
  std::map<int, std::shared_ptr<distributed::ShardedUnit>> stages_;
};

}  // namespace pullback::apps
