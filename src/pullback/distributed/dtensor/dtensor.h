// Tensors that are spread over a mesh. They are ordinary `Tensor`s with the global shape, and every op works on them. A
// plain tensor among their operands counts as replicated. All ranks of the mesh must run the same ops.
//
// A DTensor is a `Subclass` below autograd. It holds this rank's local tensor, a `Mesh` of ranks, and a `Placement` for
// each dim of the mesh: sharded, replicated or a partial sum. Ops need no sharding rules of their own. `axis_labels.h`
// works out which axes of a call belong together, `strategy.h` picks the cheapest placements for them, and
// `dtensor_dispatch.cpp` redistributes the operands and runs the op on the local tensors.
#pragma once

#include "pullback/base/function_ref.h"
#include "pullback/distributed/dtensor/placement.h"

namespace pullback::distributed {

bool is_dtensor(const Tensor& tensor);
const Mesh& mesh_of(const Tensor& dtensor);
const Placements& placements_of(const Tensor& dtensor);

/// Makes a leaf DTensor from the value that `tensor` has on the first rank of the mesh. With `from_first` false,
/// nothing is communicated, and each rank takes its part from its own tensor.
Tensor distribute_tensor(const Tensor& tensor, const Mesh& mesh, PlacementList placements = {}, bool from_first = true);

/// Makes a DTensor of the global `shape`. Each rank makes only its own part, by calling `make` with the local shape.
Tensor make_dtensor(ShapeRef shape, const Mesh& mesh, PlacementList placements, FunctionRef<Tensor(ShapeRef)> make);

// Each of the following can be differentiated any number of times. `grad_placements` gives the placements of the local
// tensor's gradient. By default they are those of the value, except that the gradient of a partial value is replicated.
// If a result shares its argument's memory, autograd treats it as a view, and tracks a write to either.

/// Makes a DTensor that shares the memory of `local`. Without a global `shape`, all shards must be equally large.
Tensor from_local(const Tensor& local, const Mesh& mesh, PlacementList placements = {}, ShapeRef shape = {},
                  PlacementList grad_placements = {});

/// Like `from_local`, for shards of any sizes that `chunk` could give. The ranks exchange their sizes to find the
/// global shape.
Tensor from_uneven_local(const Tensor& local, const Mesh& mesh, PlacementList placements);

/// Returns this rank's part, which shares the DTensor's memory. If the DTensor is replicated and each rank applies it
/// to different data, pass `Partial()` as `grad_placements`. For a view that cannot share its source's memory, such as
/// a slice across ranks, the result is a read-only copy.
Tensor to_local(const Tensor& dtensor, PlacementList grad_placements = {});

/// Like `to_local`, but if the result is a copy it stays writable. Use it where no write is meant to reach the DTensor.
Tensor local_value(const Tensor& dtensor, PlacementList grad_placements = {});

Tensor redistribute(const Tensor& dtensor, PlacementList placements);

/// The global value, as a plain tensor.
Tensor full_tensor(const Tensor& dtensor, PlacementList grad_placements = {});

/// Text that draws which ranks have which part of a vector or a matrix.
std::string draw_sharding(const Tensor& dtensor);

}  // namespace pullback::distributed
