// A model's weights, each with the facts that loading, sharding, pipelines and checkpoints need. None of those looks at
// a weight's name.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "pullback/pullback.h"

namespace pullback::apps {

/// How tensor parallelism cuts a weight. Along `axis`, the weight is sections that lie end to end, such as the queries,
/// keys and values of a fused layer. Each section has `units` equal parts, such as groups of heads, and each rank gets
/// a run of those parts from every section. The runs need not be equally long.
struct TensorCut {
  int64_t axis;
  int64_t units;
  std::vector<int64_t> sections;

  /// The part of `whole` that `rank` of `ranks` holds.
  Tensor part_of(const Tensor& whole, int rank, int ranks) const;
  /// Writes that part into its place in `whole`.
  void put_part(const Tensor& whole, const Tensor& part, int rank, int ranks) const;
};

struct Weight {
  /// Where in the model the weight is used.
  enum class Place : uint8_t { input, block, output, input_and_output };
  /// What the weight is for, which decides its first values and how it is kept while it is frozen.
  enum class Role : uint8_t {
    table,            ///< An embedding or a head.
    matrix,           ///< A linear layer's weight.
    residual_matrix,  ///< That of a layer whose result is added to the residual stream.
    bias,
    gain,
    lora_down,
    lora_up,
    dora_magnitude,
  };

  std::string name;  ///< In the file that holds it.
  Shape shape;       ///< In that file, and so before any cut.
  Role role;
  Place place;
  int block = -1;  ///< For `Place::block`.
  std::optional<TensorCut> cut = {};
  bool is_transposed = false;  ///< A matrix that is stored as [inputs, outputs].
  bool trains = true;
  std::string base_name = {};       ///< For an adapter's copy of a table: its name in the base model.
  const Weight* adapted = nullptr;  ///< For a part of an adapter: the matrix that it changes.

  // This rank's part. A frozen matrix or table is `packed`, and everything else is a float32 `value`. Both are
  // undefined until the weight is loaded, and stay so on a rank that does not use it.
  Tensor value = {};
  PackedWeight packed = {};

  bool is_adapter() const { return adapted != nullptr || !base_name.empty(); }
  int64_t element_count() const;
};

/// Layers point to their weights, so adding one must not move the others.
using Weights = std::deque<Weight>;

}  // namespace pullback::apps
