// The Python objects that a node of the backward graph holds, as the cycle collector must see them.
#pragma once

#include "bindings/python.h"
#include "pullback/autograd/function/function.h"

namespace pullback::python {

/// Visits the node's context, hooks and metadata. Only an object that alone keeps the node alive may report them.
inline int traverse_node(const autograd::Node& node, visitproc visit, void* arg) {
  if (const autograd::FunctionContext* context = node.context())
    Py_VISIT(static_cast<PyObject*>(context->host_object()));
  const autograd::detail::NodeExtras* extras = node.extras();
  if (extras == nullptr) return 0;
  for (const auto& hook : extras->hooks) Py_VISIT(static_cast<PyObject*>(hook->host_object));
  if (extras->user_data) Py_VISIT(static_cast<nb::dict*>(extras->user_data.get())->ptr());
  return 0;
}

}  // namespace pullback::python
