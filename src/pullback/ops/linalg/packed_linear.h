// Frozen weights that are packed once, in their own precision or quantised, and the layers that read them.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// `exact` keeps the weight's dtype, and its products are float32. `int8` and `int4` quantise the weight and, in
/// groups, whatever is multiplied with it.
enum class Packing : uint8_t { exact, int8, int4 };

/// A matrix [outputs, inputs] in the layout of the kernels. One copy serves a product and its input's gradient.
struct PackedWeight {
  Tensor bytes;  ///< A uint8 vector.
  int64_t outputs = 0;
  int64_t inputs = 0;
  Packing packing = Packing::exact;
  DType dtype = DType::float32;  ///< That of the weight that was packed.

  bool defined() const { return bytes.defined(); }
};

/// Packs a float32, bfloat16 or float16 matrix with any strides, without a float32 copy of it.
PackedWeight pack_weight(const Tensor& weight, Packing packing);

/// The float32 matrix that the bytes stand for.
Tensor unpack_weight(const PackedWeight& weight);

/// `linear` from float32 [..., inputs] to [..., outputs]. It saves no activation for the backward pass.
Tensor packed_linear(const Tensor& input, const PackedWeight& weight, const Tensor& bias = {});

/// The rows with the given numbers, as float32, so a table that is tied to a head need exist only once.
Tensor packed_embedding(const Tensor& ids, const PackedWeight& weight);

/// `packed_linear(input, weight, bias) + scale * (input a^T) b^T`, in one pass over the result. `a` is [rank, inputs]
/// and `b` is [outputs, rank], both float32. The update is never quantised. `bias` may be undefined.
Tensor lora_linear(const Tensor& input, const PackedWeight& weight, const Tensor& bias, const Tensor& a,
                   const Tensor& b, double scale);

}  // namespace pullback
