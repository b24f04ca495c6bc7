// Decides which results of the steps are stored, and when their memory is allocated, reused and freed.
#include "pullback/compiler/passes/steps.h"

namespace pullback::graph {
namespace {

/// A result that only its own loop uses stays in registers.
void choose_stores(const Graph& graph, Steps& steps) {
  std::vector<const Step*> user(graph.values.size(), nullptr);
  for (const Step& step : steps) {
    step.for_each_node([&](NodeId node) {
      graph.for_each_needed(graph.nodes[node], [&](ValueId v) { user[v] = &step; });
    });
  }
  for (Step& step : steps) {
    if (!step.is_generated()) continue;
    for (Member& member : step.loop->members) {
      member.stored = graph.values[member.write.value].escapes || user[member.write.value] != &step;
    }
  }
}

/// Calls `visit(memory)` for each memory that a step loads from or stores to. A product's result comes first.
template <class Visit>
void for_each_memory(const Graph& graph, const Step& step, const Visit& visit) {
  const auto touch = [&](ValueId value) {
    if (value != kNone && graph.values[value].kind != Value::Kind::scalar) visit(graph.values[value].memory);
  };
  if (step.node != kNone) {
    for (const View& result : graph.nodes[step.node].results) touch(result.value);
    for (const View& input : graph.nodes[step.node].inputs) touch(input.value);
  }
  if (!step.is_generated()) return;
  for (const Member& member : step.loop->members) {
    for (const Access& read : member.reads) touch(step.loop->makes(read.value) ? kNone : read.value);
    if (member.stored) touch(member.write.value);
  }
}

/// Whether a loop can write `target` into the memory of `donor`. It can if it reads each element of the donor only at
/// the point where it overwrites that element.
bool can_overwrite(const Graph& graph, const Step& step, const Access& target, ValueId donor) {
  const auto in_donor = [&](const auto& use) { return graph.values[use.value].memory == donor; };
  if (graph.values[donor].dtype != graph.values[target.value].dtype ||
      graph.bytes(donor) != graph.bytes(target.value) ||
      (step.product && std::ranges::any_of(graph.nodes[step.node].inputs, in_donor))) {
    return false;
  }
  const auto conflicts = [&](const Access& read) { return in_donor(read) && !read.same_elements(target); };
  return std::ranges::none_of(step.loop->members, [&](const Member& member) {
    return in_donor(member.write) || std::ranges::any_of(member.reads, conflicts);
  });
}

void choose_donors(const Graph& graph, Step& step) {
  if (step.product && step.product->sum != kNone) {
    const ValueId sum = graph.values[step.product->sum].memory;
    const auto allocation = std::ranges::find(step.allocations, step.product->result, &Allocation::memory);
    if (allocation != step.allocations.end() && std::ranges::count(step.releases, sum) > 0) allocation->donor = sum;
  }
  if (!step.loop || step.loop->has(Role::row_fold)) return;
  std::vector<ValueId> dying = step.releases;
  for (const Member& member : step.loop->members) {
    const auto allocation = std::ranges::find(step.allocations, member.write.value, &Allocation::memory);
    if (member.role != Role::map || graph.values[member.write.value].in_pieces || allocation == step.allocations.end())
      continue;
    const auto donor =
        std::ranges::find_if(dying, [&](ValueId v) { return can_overwrite(graph, step, member.write, v); });
    if (donor == dying.end()) continue;
    allocation->donor = *donor;
    dying.erase(donor);
  }
}

}  // namespace

void plan_memory(const Graph& graph, Steps& steps) {
  choose_stores(graph, steps);
  std::vector<Step*> last_user(graph.values.size(), nullptr);
  for (Step& step : steps) {
    for_each_memory(graph, step, [&](ValueId memory) {
      const bool is_new = std::exchange(last_user[memory], &step) == nullptr;
      if (is_new && graph.values[memory].kind == Value::Kind::made)
        step.allocations.push_back({memory, graph.bytes(memory)});
    });
  }
  for (const Value& value : graph.values) {
    if (value.escapes) last_user[value.memory] = nullptr;
  }
  for (ValueId memory = 0; memory < std::ssize(graph.values); ++memory) {
    if (last_user[memory] != nullptr) last_user[memory]->releases.push_back(memory);
  }
  for (Step& step : steps) choose_donors(graph, step);
}

}  // namespace pullback::graph
