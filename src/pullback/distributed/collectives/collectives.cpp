#include "pullback/distributed/collectives/collectives.h"

#include "pullback/compiler/capture/outside_capture.h"
#include "pullback/core/host.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/distributed/collectives/operations.h"

namespace pullback::distributed {
namespace {

using pullback::detail::TensorMetas, pullback::detail::primitive;

using Kind = Collective::Kind;

thread_local std::map<Kind, int64_t> counts_of_thread;

/// Checks that `pieces` has one piece per member for each tensor of `whole`, and that this rank's piece has that
/// tensor's dtype and number of elements.
void check_pieces(const Collective& call, const Tensors& whole, const Tensors& pieces) {
  const auto size = static_cast<size_t>(call.group.size());
  check<ValueError>(pieces.size() == whole.size() * size,
                    "{}: expected one tensor for each of the {} ranks, but got {}", call.kind, size, pieces.size());
  for (size_t i = 0; i < whole.size(); ++i) {
    const Tensor& own = pieces[i * size + call.group.rank()];
    check<ValueError>(own.dtype() == whole[i].dtype() && own.numel() == whole[i].numel(),
                      "{}: this rank's piece is {} of shape {}, but its tensor {} of shape {}", call.kind, own.dtype(),
                      own.shape(), whole[i].dtype(), whole[i].shape());
  }
}

void check_collective(const Collective& call) {
  const int me = call.group.rank();
  check<ValueError>(call.group.is_member(), "{}: this rank is not part of the group", call.kind);
  const bool is_message = call.kind == Collective::send || call.kind == Collective::receive;
  check<ValueError>(
      call.root < call.group.size() &&
          (call.root >= 0 || (call.kind == Collective::receive && call.group.size() > 1)) &&
          !(is_message && call.root == me),
      "{}: {} is not another rank of a group of {}", call.kind, call.root, call.group.size());
  for (const Tensors* list : {&call.outputs, &call.inputs}) {
    for (const Tensor& tensor : *list) {
      check<TypeError>(tensor.defined() && !tensor.impl()->wrapper, "{}: expected plain dense tensors", call.kind);
      check<TypeError>(call.op < ReduceOp::bit_and || !tensor.is_floating_point(),
                       "{}: bitwise reductions need integers, got {}", call.kind, tensor.dtype());
      check<TypeError>(!tensor.is_complex() || call.op == ReduceOp::sum || call.op == ReduceOp::avg,
                       "{}: complex tensors can only be summed or averaged", call.kind);
    }
  }
  if (call.kind == Collective::all_gather || (call.kind == Collective::gather && me == call.root))
    check_pieces(call, call.inputs, call.outputs);
  if (call.kind == Collective::reduce_scatter || (call.kind == Collective::scatter && me == call.root))
    check_pieces(call, call.outputs, call.inputs);
  if (call.kind == Collective::all_to_all) {
    Tensors own;
    for (size_t i = me; i < call.inputs.size(); i += call.group.size()) own.push_back(call.inputs[i]);
    check_pieces(call, own, call.inputs);
    check_pieces(call, own, call.outputs);
  }
  ++counts_of_thread[call.kind];
}

/// Describes the parts of a call on which all members must agree. Debug mode compares these texts.
std::string describe_for_members(const Collective& call) {
  std::string text = fmt::format("{}(root {}, op {}", call.kind, call.root, static_cast<int>(call.op));
  const bool differs_by_rank =
      call.kind == Collective::gather || call.kind == Collective::scatter || call.kind == Collective::all_to_all;
  if (differs_by_rank) return text + ")";
  for (const Tensor& tensor : call.kind == Collective::reduce_scatter ? call.inputs : call.outputs)
    text += fmt::format(", {}{}", tensor.dtype(), tensor.shape());
  return text + ")";
}

comm::Work begin_collective(const Collective& call) {
  if (is_debug_enabled() && call.kind != Collective::send && call.kind != Collective::receive) {
    const std::vector<std::string> calls =
        detail::exchange_bytes(describe_for_members(call), call.group, to_string(call.kind));
    const size_t odd =
        std::ranges::find_if(calls, [&](const std::string& each) { return each != calls[0]; }) - calls.begin();
    if (odd < calls.size()) {
      fail("the ranks' collectives differ: rank {} calls {}, but rank {} calls {}", call.group.ranks()[0], calls[0],
           call.group.ranks()[odd], calls[odd]);
    }
  }
  return detail::start_operation(call, to_string(call.kind));
}

std::function<void()> begin_call(TensorList outputs, TensorList inputs, Kind kind, int64_t group, int root, ReduceOp op,
                                 int64_t tag) {
  const Collective call{
      kind,
      Group(detail::GroupState::with_handle(group)),
      {outputs.begin(), outputs.end()},
      {inputs.begin(), inputs.end()},
      root,
      op,
      tag};
  return [work = begin_collective(call)] { wait(work); };
}

const Op collective_op =
    primitive("_collective", "Tensor![] outputs, Tensor[] inputs, int kind, int group, int root, int op, int tag")
        .takes_complex()
        .shape([] { return TensorMetas(); })
        .kernel([](TensorList, TensorList outputs, TensorList inputs, Kind kind, int64_t group, int root, ReduceOp op,
                   int64_t tag) { begin_call(outputs, inputs, kind, group, root, op, tag)(); })
        .start([](TensorList outputs, TensorList inputs, Kind kind, int64_t group, int root, ReduceOp op, int64_t tag) {
          return begin_call(outputs, inputs, kind, group, root, op, tag);
        })
        .checks_values()
        .bound_to_process();

}  // namespace

std::string_view to_string(Kind kind) {
  constexpr std::array<std::string_view, 11> kNames = {
      "all_reduce", "reduce",     "broadcast", "all_gather", "gather", "reduce_scatter",
      "scatter",    "all_to_all", "barrier",   "send",       "recv"};
  return kNames[kind];
}

void run(const Collective& call) {
  check_collective(call);
  const Scoped no_transform(pullback::detail::thread_state.level, nullptr);
  collective_op.results(TensorList(call.outputs), TensorList(call.inputs), int{call.kind}, call.group.state().handle,
                        call.root, static_cast<int>(call.op), call.tag);
}

comm::Work start(const Collective& call) {
  check_collective(call);
  comm::Work work;
  compiler::outside_capture("communication starts", [&] { work = begin_collective(call); });
  return work;
}

void wait(const comm::Work& work) {
  pullback::detail::host.run_unlocked([&] { work.wait(pullback::detail::host.check_signals); });
}

const std::map<Kind, int64_t>& collective_counts() { return counts_of_thread; }

}  // namespace pullback::distributed
