// Tensors that travel between stages with their own description, so that the receiver need know nothing beforehand.
#pragma once

#include "pullback/distributed/collectives/collectives.h"

namespace pullback::pipelining {

/// Where a message goes or comes from: the other rank in the group, and a number that distinguishes the message from
/// others in flight.
struct Route {
  distributed::Group group;
  int peer;
  int64_t number;
};

/// Returns the tensor's value, detached, in memory that nothing else can write to. The copy is needed because a stage
/// may reuse the memory that it has returned.
Tensor in_own_memory(const Tensor& tensor);

/// Any of the tensors may be undefined. A DTensor's local part goes to the rank with the same place in its own mesh.
comm::Work send_tensors(const Route& route, TensorList tensors);

/// A posted receive. The tensors arrive in the background, until `take` waits for them.
class IncomingTensors {
 public:
  explicit IncomingTensors(const Route& route);

  /// Waits for the tensors. They are leaves, which require a gradient if those that were sent did.
  Tensors take() const;

 private:
  struct Contents;

  std::shared_ptr<Contents> contents_;
  comm::Work work_;
};

}  // namespace pullback::pipelining
