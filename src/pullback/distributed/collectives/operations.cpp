#include "pullback/distributed/collectives/operations.h"

#include <cstdlib>

#include "pullback/core/op/kernel_support.h"
#include "pullback/sym/shape_math.h"

namespace pullback::distributed::detail {
namespace {

constexpr int kMostDirectRanks = 8;

/// The addresses from a tensor's first element to the end of its last.
using Extent = std::pair<uintptr_t, uintptr_t>;

Extent extent_of(const Tensor& tensor) {
  const int64_t span = memory_span(tensor.shape(), tensor.geometry().strides).value();
  const auto first = reinterpret_cast<uintptr_t>(tensor.data_ptr());
  return {first, first + span * item_size(tensor.dtype())};
}

bool overlap(Extent a, Extent b) { return a.first < b.second && b.first < a.second; }

/// Whether what arrives in `output` could change `input` before it has been sent. `is_own` says that `output` is where
/// this rank's `input` goes, so that they may be the same elements.
bool overwrites(const Tensor& output, const Tensor& input, bool is_own) {
  if (output.numel() == 0 || input.numel() == 0) return false;
  const auto written = extent_of(output), read = extent_of(input);
  if (is_own && written == read && output.is_contiguous() && input.is_contiguous()) return false;
  return overlap(written, read);
}

/// Replaces each input that an output of the same tensor of the call would overwrite by a copy.
void separate_inputs(Collective& call) {
  if (call.inputs.empty() || call.outputs.empty()) return;
  const size_t size = call.group.size(), me = call.group.rank();
  const size_t sent = call.kind == Collective::all_gather || call.kind == Collective::gather ? 1 : size;
  const size_t received = call.kind == Collective::reduce_scatter || call.kind == Collective::scatter ? 1 : size;
  // Most inputs lie outside this, which saves comparing them with each rank's piece.
  Extent written{UINTPTR_MAX, 0};
  for (const Tensor& output : call.outputs) {
    if (output.numel() == 0) continue;
    const auto [first, end] = extent_of(output);
    written = {std::min(written.first, first), std::max(written.second, end)};
  }
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    Tensor& input = call.inputs[i];
    if (input.numel() == 0 || !overlap(written, extent_of(input))) continue;
    for (size_t j = i / sent * received; j < std::min((i / sent + 1) * received, call.outputs.size()); ++j) {
      if (!overwrites(call.outputs[j], input, i % sent == me % sent && j % received == me % received)) continue;
      input = pullback::detail::packed_copy(input, input.dtype());
    }
  }
}

}  // namespace

bool exchanges_directly(const Group& group) {
  static const std::string choice =
      std::getenv("PULLBACK_COLLECTIVES") != nullptr ? std::getenv("PULLBACK_COLLECTIVES") : "";
  check<ValueError>(choice.empty() || choice == "mpi" || choice == "direct",
                    "PULLBACK_COLLECTIVES must be mpi or direct, got '{}'", choice);
  if (group.size() == 1 || !choice.empty()) return group.size() == 1 || choice == "direct";
  // No launcher watches ranks that have joined, and one of MPI's collectives would not notice that a member has died.
  if (comm::detail::has_joined()) return true;
  const auto is_near = [](int rank) {
    return comm::detail::host_of(rank) == comm::detail::host_of(comm::world_rank());
  };
  return group.size() <= kMostDirectRanks && std::ranges::all_of(group.ranks(), is_near);
}

comm::Work start_operation(Collective call, std::string_view name) {
  separate_inputs(call);
  const bool is_direct =
      call.kind == Collective::send || call.kind == Collective::receive || exchanges_directly(call.group);
  return comm::Work(is_direct ? direct_exchange(call, name) : mpi_collective(call, name));
}

}  // namespace pullback::distributed::detail
