// Backward passes, nodes and hooks.
#include "pullback/autograd/engine/engine.h"
#include "bindings/autograd/node_objects.h"
#include "bindings/casters.h"
#include "bindings/ops/arguments.h"
#include "pullback/autograd/accumulator.h"
#include "pullback/autograd/draw.h"
#include "pullback/autograd/forward_mode/forward_mode.h"
#include "pullback/autograd/function/function.h"
#include "pullback/autograd/history.h"
#include "pullback/autograd/hooks.h"
#include "pullback/autograd/op_node.h"

namespace pullback::python {
namespace {

using namespace autograd;

std::optional<Edge> if_connected(Edge edge) { return edge.node ? std::optional(std::move(edge)) : std::nullopt; }

/// `callable(values, received)` returns replacements or None.
Hook python_hook(Hook::Moment moment, nb::object callable) {
  void* held = callable.ptr();
  return {moment, 0,
          [callable = std::move(callable)](TensorList values, TensorList received) {
            const nb::object result = callable(to_tuple(values), to_tuple(received));
            Tensors replacements;
            check<TypeError>(result.is_none() || nb::try_cast(result, replacements),
                             "a hook must return None or gradients like those that it was given");
            return replacements;
          },
          held};
}

/// Each item is a tensor or an edge.
std::vector<Edge> edges_from(const nb::tuple& items, std::string_view role) {
  std::vector<Edge> edges;
  for (const nb::handle item : items) {
    check<TypeError>(
        is_tensor(item) || nb::isinstance<Edge>(item), "element {} of {} must be a Tensor or a GradientEdge, got {}",
        edges.size(), role, class_name(item));
    edges.push_back(is_tensor(item) ? gradient_edge(tensor_in(item)) : nb::cast<Edge>(item));
    check(static_cast<bool>(edges.back().node), "element {} of {} does not require grad and does not have a grad_fn",
          edges.size() - 1, role);
  }
  return edges;
}

Tensors seeds_from(const nb::tuple& outputs, Tensors seeds) {
  for (size_t i = 0; i < std::min(outputs.size(), seeds.size()); ++i) {
    if (is_tensor(outputs[i])) seeds[i] = autograd::detail::seed_for(tensor_in(outputs[i]), seeds[i]);
  }
  return seeds;
}

BackwardPass& running_pass() {
  BackwardPass* pass = BackwardPass::current();
  check(pass != nullptr, "this can only be called during a backward pass");
  return *pass;
}

int traverse_edge(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (!nb::inst_ready(self)) return 0;
  const Ref<Node>& node = nb::inst_ptr<Edge>(self)->node;
  return node && node->use_count() == 1 ? traverse_node(*node, visit, arg) : 0;
}

/// A reference cycle through an edge also passes through the attributes of its `Node` object, so the collector can
/// break it there, and an edge needs no `tp_clear`.
const std::array<PyType_Slot, 2> kEdgeSlots = {{{Py_tp_traverse, reinterpret_cast<void*>(traverse_edge)}, {}}};

/// For the node of an op: the name of each argument and saved result, and its position among the bits of `Reads`.
std::vector<std::pair<std::string, size_t>> saved_names(const Edge& edge) {
  using pullback::detail::Reads;
  std::vector<std::pair<std::string, size_t>> names;
  const auto* node = dynamic_cast<const autograd::detail::OpNode*>(edge.node.get());
  if (node == nullptr) return names;
  for (const pullback::detail::Param& param : node->op().params()) names.emplace_back(param.name, names.size());
  const uint32_t results = node->saved_reads().bits >> Reads::kFirstResult;
  for (size_t i = 0; (results >> i) != 0; ++i) {
    if (node->saved_reads().result(i))
      names.emplace_back(results == 1 ? "result" : fmt::format("result{}", i), Reads::kFirstResult + i);
  }
  return names;
}

/// A tensor that no wanted pullback reads has not been saved, and is None.
nb::object saved_value(const Edge& edge, size_t position) {
  auto& node = dynamic_cast<autograd::detail::OpNode&>(*edge.node);
  if (position < node.args().size() && node.args()[position].tensors().empty()) return to_python(node.args()[position]);
  const Tensors tensors = node.saved_at(position);
  if (tensors.empty()) return nb::none();
  const bool is_list = position < node.args().size() && node.args()[position].kind() == Arg::Kind::tensors;
  return is_list ? nb::object(to_tuple(tensors)) : nb::cast(tensors[0]);
}

void bind_edge(nb::module_& module) {
  nb::enum_<Hook::Moment>(module, "_Moment")
      .value("gradient", Hook::Moment::gradient)
      .value("before_node", Hook::Moment::before_node)
      .value("after_node", Hook::Moment::after_node)
      .value("accumulated", Hook::Moment::accumulated);
  nb::class_<HookHandle>(module, "_HookHandle").def("remove", &HookHandle::remove);

  // An edge is also Python's handle on its node.
  nb::class_<Edge>(module, "_Edge", nb::type_slots(kEdgeSlots.data()))
      .def_ro("index", &Edge::index)
      .def("with_index",
           [](const Edge& edge, uint32_t index) {
             check<IndexError>(index < edge.node->outputs.size(), "{} has no output {}", edge.node->name(), index);
             return Edge{edge.node, index};
           })
      .def("sequence", [](const Edge& edge) { return edge.node->sequence(); })
      .def("name", [](const Edge& edge) { return edge.node->name(); })
      .def("next_edges",
           [](const Edge& edge) {
             std::vector<std::optional<Edge>> edges;
             for (const Edge& next : edge.node->edges()) edges.push_back(if_connected(next));
             return edges;
           })
      .def("leaf",
           [](const Edge& edge) {
             return edge.node->is_accumulator() ? static_cast<Accumulator&>(*edge.node).leaf() : Tensor();
           })
      .def("context",
           [](const Edge& edge) {
             void* context = edge.node->context() != nullptr ? edge.node->context()->host_object() : nullptr;
             return context != nullptr ? nb::borrow(static_cast<PyObject*>(context)) : nb::none();
           })
      .def("saved_tensors", [](const Edge& edge) { return saved_tensors(*edge.node); })
      .def("saved_names", saved_names)
      .def("saved_value", saved_value)
      .def("metadata",
           [](const Edge& edge) {
             std::shared_ptr<void>& data = edge.node->ensure_extras().user_data;
             if (!data) data = std::make_shared<nb::dict>();
             return *static_cast<nb::dict*>(data.get());
           })
      .def("add_hook", [](const Edge& edge, Hook::Moment moment, nb::object callable) {
        Hook hook = python_hook(moment, std::move(callable));
        hook.output = edge.index;
        return register_hook(*edge.node, std::move(hook));
      });
  module.def("_gradient_edge", [](const Tensor& tensor) { return if_connected(gradient_edge(tensor)); });
  module.def("_add_tensor_hook", [](const Tensor& tensor, Hook::Moment moment, nb::object callable) {
    return autograd::detail::register_tensor_hook(tensor, python_hook(moment, std::move(callable)));
  });
}

}  // namespace

void bind_engine(nb::module_& module) {
  bind_edge(module);
  module.def("_backward", [](const nb::tuple& outputs, const Tensors& seeds, const nb::tuple& inputs,
                             std::optional<bool> retain, bool create) {
    backward_from(
        edges_from(outputs, "tensors"), seeds_from(outputs, seeds), edges_from(inputs, "inputs"), {retain, create});
  });
  module.def("_grad", [](const nb::tuple& outputs, const nb::tuple& inputs, const Tensors& seeds,
                         std::optional<bool> retain, bool create) {
    return grad_between(
        edges_from(outputs, "tensors"), edges_from(inputs, "inputs"), seeds_from(outputs, seeds), {retain, create});
  });
  module.def("_current_graph_task_id", [] {
    return BackwardPass::current() != nullptr ? static_cast<int64_t>(running_pass().id()) : -1;
  });
  module.def("_pass_has_targets", [] { return running_pass().has_targets(); });
  module.def("_pass_reaches", [](uint64_t sequence) { return running_pass().reaches(sequence); });
  module.def("_queue_callback", [](const nb::callable& callback) {
    running_pass().queue_callback([callback] { callback(); });
  });

  module.def("_grad_dtype", grad_dtype);
  module.def("_set_grad_dtype", set_grad_dtype, nb::arg(), nb::arg().none());
  module.def("_increment_version", increment_version);
  module.def("_become_view", autograd::detail::become_view);
  module.def("_make_dual", make_dual);
  module.def("_unpack_dual", [](const Tensor& tensor) {
    const auto [primal, tangent] = unpack_dual(tensor);
    return std::pair(primal, tangent);
  });
  module.def("_to_dot", [](const Tensors& outputs, const std::vector<std::pair<std::string, Tensor>>& names) {
    std::vector<NamedTensor> named;
    named.reserve(names.size());
    for (const auto& [name, tensor] : names) named.push_back({name, tensor});
    return to_dot(all_defined(outputs), named);
  });
}

}  // namespace pullback::python
