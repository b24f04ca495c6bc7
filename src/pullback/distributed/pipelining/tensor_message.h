// Tensors that travel between stages with their own description, so that the receiver need know nothing beforehand.
#pragma once

#include "pullback/distributed/collectives/collectives.h"

namespace pullback::pipelining {

/// The other rank's place in the group, and a number that tells this message from others on their way.
struct Route {
  distributed::Group group;
  int peer;
  int64_t number;
};

/// The tensor's value, detached, in memory that nothing else can write to. A stage may reuse what it has returned.
Tensor in_own_memory(const Tensor& tensor);

/// Any of the tensors may be undefined. A DTensor's local part goes to the rank with the same place in its own mesh.
comm::Work send_tensors(const Route& route, TensorList tensors);

/// It comes in while its owner does other things.
class IncomingTensors {
 public:
  explicit IncomingTensors(const Route& route);

  /// Waits. The tensors are leaves, which require a gradient if those that were sent did.
  Tensors take() const;

 private:
  struct Contents;

  std::shared_ptr<Contents> contents_;
  comm::Work work_;
};

}  // namespace pullback::pipelining
