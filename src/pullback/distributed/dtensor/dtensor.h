// Tensors that are spread over a mesh. They are ordinary `Tensor`s with the whole shape, and every op works on them. A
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

/// A leaf with the value that the tensor has on the first rank of the mesh. With `from_first` false, each rank takes
/// its part from its own tensor.
Tensor distribute_tensor(const Tensor& tensor, const Mesh& mesh, PlacementList placements = {}, bool from_first = true);

/// One of which each rank makes only its own part, with `make(its shape)`.
Tensor make_dtensor(ShapeRef shape, const Mesh& mesh, PlacementList placements, FunctionRef<Tensor(ShapeRef)> make);

// Each of the following can be differentiated any number of times. `grad_placements` states how the gradient of the
// local tensor lies. By default it lies as the value does, except that the gradient of a partial value is replicated.
// A result that shares its argument's memory is a view to autograd, which follows a write to either of the two.

/// Shares the memory of `local`. Without a `shape`, all shards must be equally large.
Tensor from_local(const Tensor& local, const Mesh& mesh, PlacementList placements = {}, ShapeRef shape = {},
                  PlacementList grad_placements = {});

/// The same for shards of any size that `chunk` could give. The ranks exchange their sizes to find the whole shape.
Tensor from_uneven_local(const Tensor& local, const Mesh& mesh, PlacementList placements);

/// Shares the DTensor's memory. If each rank uses a replica on data of its own, its gradient is `Partial()`.
/// A view that cannot share its source's memory, such as a slice across ranks, gives a copy that refuses writes.
Tensor to_local(const Tensor& dtensor, PlacementList grad_placements = {});

/// The same for a caller that does not mean a write to reach the DTensor, so the copy accepts writes.
Tensor local_value(const Tensor& dtensor, PlacementList grad_placements = {});

Tensor redistribute(const Tensor& dtensor, PlacementList placements);

/// The whole value, as a plain tensor.
Tensor full_tensor(const Tensor& dtensor, PlacementList grad_placements = {});

/// Text that draws which ranks have which part of a vector or a matrix.
std::string draw_sharding(const Tensor& dtensor);

}  // namespace pullback::distributed
