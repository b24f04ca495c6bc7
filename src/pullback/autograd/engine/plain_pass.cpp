#include "pullback/autograd/engine/plain_pass.h"

#include <bit>

#include "pullback/autograd/accumulator.h"
#include "pullback/autograd/anomaly.h"
#include "pullback/autograd/engine/gradient_check.h"
#include "pullback/autograd/engine/gradient_sum.h"
#include "pullback/autograd/op_node.h"

namespace pullback::autograd::detail {
namespace {

bool is_dense_on_cpu(const ValueMeta& value) {
  return value.device == Device::cpu && value.layout == Layout::strided && !value.is_subclass;
}

/// Packs two numbers of up to 32 bits into one word.
int64_t pair_of(auto high, auto low) {
  return static_cast<int64_t>(static_cast<uint64_t>(high) << 32U | static_cast<uint32_t>(low));
}

void describe_argument(const Arg& arg, std::vector<int64_t>& words) {
  switch (arg.kind()) {
    case Arg::Kind::none:
    case Arg::Kind::generator:
    case Arg::Kind::tensor:
    case Arg::Kind::tensors: words.push_back(pair_of(arg.kind(), arg.tensors().size())); break;
    case Arg::Kind::sizes:
      words.push_back(pair_of(arg.kind(), arg.as<ShapeRef>().size()));
      for (const SymInt size : arg.as<ShapeRef>()) words.push_back(size.identity());
      break;
    case Arg::Kind::text:
      words.push_back(pair_of(arg.kind(), arg.as<std::string_view>().size()));
      for (const char letter : arg.as<std::string_view>()) words.push_back(static_cast<unsigned char>(letter));
      break;
    default:
      words.push_back(pair_of(arg.kind(), 0));
      words.push_back(arg.kind() == Arg::Kind::real ? std::bit_cast<int64_t>(arg.as<double>()) : arg.as<int64_t>());
  }
}

}  // namespace

std::optional<PlainPass> PlainPass::of(const Traversal& traversal, ListRef<Edge> roots, bool accumulate) {
  const pullback::detail::ThreadState& state = pullback::detail::thread_state;
  if (traversal.has_calls || state.level != nullptr || state.mode != nullptr || state.observer != nullptr ||
      state.dual_level != 0 || state.inference || anomaly_detection().enabled) {
    return std::nullopt;
  }
  PlainPass pass(traversal, roots);
  pass.pulled_.reserve(traversal.steps.size());
  pass.saved_.reserve(2 * traversal.steps.size());
  for (uint32_t index = 0; index < traversal.steps.size(); ++index) {
    const Traversal::Step& step = traversal.steps[index];
    const Node& node = *step.node;
    if (!step.runs && !step.is_target) continue;
    if (node.extras() != nullptr || !std::ranges::all_of(node.outputs, is_dense_on_cpu)) return std::nullopt;
    const OpNode* op = step.runs ? node.as_op_node() : nullptr;
    if (accumulate ? step.runs && op == nullptr : step.is_target) pass.ends_.push_back(index);
    if (op != nullptr) {
      pass.pulled_.push_back({index, static_cast<uint32_t>(pass.saved_.size())});
      for (const SavedTensor& each : node.saved()) pass.saved_.push_back(&each);
    } else if (step.runs && (!node.is_accumulator() || static_cast<const Accumulator&>(node).takes_any_dtype())) {
      return std::nullopt;
    }
  }
  return pass;
}

void PlainPass::describe(std::vector<int64_t>& words) const {
  words.insert(words.end(), {pair_of(roots_.size(), default_dtype()), pair_of(ends_.size(), pulled_.size())});
  for (const Edge& root : roots_) words.push_back(pair_of(traversal_.destination_of(root), root.index));
  words.insert(words.end(), ends_.begin(), ends_.end());
  for (const auto [index, first_saved] : pulled_) {
    const Traversal::Step& step = traversal_.steps[index];
    const auto& node = static_cast<const OpNode&>(*step.node);
    // The nodes' ages decide the order in which gradients are added.
    words.push_back(static_cast<int64_t>(node.sequence() - traversal_.steps[pulled_[0].step].node->sequence()));
    words.push_back(reinterpret_cast<intptr_t>(&node.op()));
    words.push_back(pair_of(index, node.saved_reads().bits));
    words.push_back(pair_of(first_saved, node.saved().size()));
    for (const Arg& arg : node.args()) describe_argument(arg, words);
    for (size_t i = 0; i < node.edges().size(); ++i)
      words.push_back(pair_of(traversal_.destinations[step.first_edge + i], node.edges()[i].index));
  }
  for (const Traversal::Step& step : traversal_.steps) {
    words.push_back(static_cast<int64_t>(step.node->outputs.size()));
    for (const ValueMeta& output : step.node->outputs) {
      words.push_back(pair_of(output.dtype, output.shape.size()));
      for (const SymInt size : output.shape) words.push_back(size.identity());
    }
  }
}

Tensors PlainPass::run(TensorList seeds, FunctionRef<Tensor(size_t)> saved) const {
  const std::vector<Traversal::Step>& steps = traversal_.steps;
  std::vector<Tensors> grads;
  grads.reserve(steps.size());
  for (const Traversal::Step& step : steps) grads.emplace_back(step.node->outputs.size());
  for (size_t i = 0; i < roots_.size(); ++i) {
    const uint32_t destination = traversal_.destination_of(roots_[i]);
    if (destination != Traversal::kNone) add_gradient(grads[destination][roots_[i].index], Tensor(seeds[i]));
  }

  std::vector<Pulled> newest_first = pulled_;
  std::ranges::sort(newest_first, std::greater(), [&](Pulled each) { return steps[each.step].node->sequence(); });
  for (const Pulled pulled : newest_first) {
    const Traversal::Step& step = steps[pulled.step];
    const auto& node = static_cast<const OpNode&>(*step.node);
    const uint32_t* destinations = traversal_.destinations.data() + step.first_edge;
    SmallVector<bool, 8> wanted;
    for (size_t i = 0; i < node.edges().size(); ++i) wanted.push_back(destinations[i] != Traversal::kNone);
    Tensors made = node.pull_back(grads[pulled.step], wanted, [&](size_t slot) {
      check(slot < node.saved().size(), "an earlier pass has freed what {} saved", node.name());
      return saved(pulled.first_saved + slot);
    });
    if (!step.is_target) grads[pulled.step].clear();
    for (size_t i = 0; i < made.size(); ++i) {
      if (!wanted[i]) made[i] = {};
      if (made[i].defined()) conform_gradient(node, i, made[i]);
    }
    for (size_t i = 0; i < made.size(); ++i) {
      if (made[i].defined()) add_gradient(grads[destinations[i]][node.edges()[i].index], Tensor(std::move(made[i])));
    }
  }

  Tensors results;
  for (const uint32_t end : ends_) results.append(grads[end].begin(), grads[end].end());
  return results;
}

}  // namespace pullback::autograd::detail
