// The two ways in which a collective is carried out. The call must have been checked, and its tensors must not be lazy.
#pragma once

#include "pullback/distributed/collectives/collectives.h"

namespace pullback::distributed::detail {

/// Each member sends straight to each other member. This also serves sends and receives.
comm::detail::Operation direct_exchange(const Collective& call, std::string_view name);

/// The members agree on the call, and then run MPI's own collective on the group's communicator.
comm::detail::Operation mpi_collective(const Collective& call, std::string_view name);

/// Whether the group's collectives are direct exchanges. All members give the same answer.
bool exchanges_directly(const Group& group);

/// Starts the one that suits the call and its group. Inputs and outputs may share memory. `name` is for errors, and
/// must outlive the work.
comm::Work start_operation(Collective call, std::string_view name);

/// An all-reduce of fewer bytes is bound by the number of its rounds, not by what it sends.
inline constexpr size_t kSmallReductionBytes = 64 << 10;

}  // namespace pullback::distributed::detail
