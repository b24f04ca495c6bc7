// Greedy fusion in program order. A loop stays open, and so runs as late as it can, until a node that cannot join it
// depends on it. Open loops therefore never depend on each other, and no merge can make a cycle.
#include "pullback/compiler/passes/steps.h"

namespace pullback::graph {
namespace {

// Larger loops run out of registers, and are slow to compile.
constexpr size_t kMostMembers = 48;
constexpr size_t kMostLoaded = 24;
/// An open loop keeps its operands alive. This limit stops a long sum of products, such as a shared weight's gradient,
/// from keeping all of them alive at once.
constexpr size_t kMostProductsLoaded = 3;
/// For the same reason, a loop is closed at once if it makes a small result from large operands that would then be
/// freed. An example is one of many losses that are stacked at the end.
constexpr int64_t kLeastBytesWorthFreeing = 1 << 20;
constexpr int64_t kLeastShrinkage = 8;

bool is_small(const Loop& loop) {
  constexpr int64_t kMostPoints = 1 << 13;
  return !loop.has(Role::total_sum) && element_count(ShapeRef(IntList(loop.extents))) <= kMostPoints;
}

class Fuser {
 public:
  explicit Fuser(const Graph& graph)
      : graph_(graph),
        producers_(graph.producers()),
        last_user_(graph.values.size(), kNone),
        users_(graph.values.size()) {
    for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
      graph.for_each_needed(graph.nodes[id], [&](ValueId value) { last_user_[value] = id; });
    }
  }

  Steps run(bool sizes_are_fixed) {
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) add(id);
    Steps steps;
    for (const NodeId id : order_) {
      Step& step = steps.emplace_back(Step{.loop = std::move(groups_[id].loop)});
      if (!step.loop || (step.loop->members.size() == 1 && !(sizes_are_fixed && is_small(*step.loop)))) step.node = id;
    }
    return steps;
  }

 private:
  /// Nodes that will run as one step. Each node starts a group with the node's own id, and groups merge as in a
  /// union-find structure.
  struct Group {
    std::optional<Loop> loop;
    NodeId merged_into;
    bool writes_input;
    NodeId last_user = kNone;
    int32_t position = kNone;  ///< The group's index in `order_`, or `kNone` while it is open.
    int32_t after = kNone;     ///< The latest position in `order_` of a group that this one depends on.
  };

  struct Users {
    std::vector<NodeId> writers;
    std::vector<NodeId> readers;  ///< Since the last write.
  };

  NodeId group_of(NodeId id) {
    while (groups_[id].merged_into != id) id = groups_[id].merged_into = groups_[groups_[id].merged_into].merged_into;
    return id;
  }
  bool is_open(NodeId id) { return groups_[group_of(id)].position == kNone; }

  // Merges the node with every open loop that it depends on and can join, and closes the other loops that it depends
  // on.
  void add(NodeId id) {
    const Node& node = graph_.nodes[id];
    Group& group = groups_.emplace_back(Group{loop_of(graph_, id), id, graph_.writes_input(node)});
    for (const View& result : node.results) {
      if (result.value != kNone) group.last_user = std::max(group.last_user, last_user_[result.value]);
    }
    const std::vector<NodeId> earlier = note_uses(id);
    // One merge can make another possible, by bringing in a fold.
    for (bool grew = group.loop.has_value(); grew;) {
      grew = std::ranges::any_of(earlier, [&](NodeId other) {
        return is_open(other) && group_of(other) != id && absorb(id, group_of(other));
      });
    }
    for (const NodeId other : earlier) {
      if (group_of(other) == id) continue;
      if (is_open(other)) close(group_of(other));
      group.after = std::max(group.after, groups_[group_of(other)].position);
    }
    if (!group.loop || group.last_user <= id || retains_too_much(id)) close(id);
  }

  /// Returns the nodes that must run before this one.
  std::vector<NodeId> note_uses(NodeId id) {
    const Node& node = graph_.nodes[id];
    std::vector<NodeId> earlier = node.can_fail() ? std::exchange(input_writers_, {}) : std::vector<NodeId>();
    if (graph_.writes_input(node)) input_writers_.push_back(id);
    graph_.for_each_needed(node, [&](ValueId value) {
      Users& users = users_[graph_.values[value].memory];
      earlier.insert(earlier.end(), users.writers.begin(), users.writers.end());
      users.readers.push_back(id);
    });
    for (const View& result : node.results) {
      if (result.value == kNone) continue;
      Users& users = users_[graph_.values[result.value].memory];
      if (graph_.values[result.value].previous != kNone) {
        earlier.insert(earlier.end(), users.readers.begin(), users.readers.end());
        users = {};
      }
      users.writers.push_back(id);
    }
    return earlier;
  }

  /// Whether running the loop of the latest node at once would free much more memory than it fills.
  bool retains_too_much(NodeId id) {
    const auto is_dead = [&](ValueId value) { return last_user_[value] <= id && !graph_.values[value].escapes; };
    std::vector<ValueId> dying;
    int64_t freed = 0, filled = 0;
    for (const Member& member : groups_[id].loop->members) {
      if (!is_dead(member.write.value)) filled += graph_.bytes(member.write.value);
      for (const Access& read : member.reads) {
        const NodeId producer = producers_[read.value];
        if (producer == kNone || !is_dead(read.value) || group_of(producer) == id) continue;
        if (std::ranges::find(dying, read.value) == dying.end()) freed += graph_.bytes(dying.emplace_back(read.value));
      }
    }
    return freed >= kLeastBytesWorthFreeing && freed > kLeastShrinkage * filled;
  }

  bool is_too_large(const Loop& loop) const {
    std::vector<ValueId> loaded;
    size_t products = 0;
    for (const Member& member : loop.members) {
      for (const Access& read : member.reads) {
        if (loop.makes(read.value) || std::ranges::find(loaded, read.value) != loaded.end()) continue;
        loaded.push_back(read.value);
        const NodeId producer = producers_[read.value];
        products += producer != kNone && graph_.nodes[producer].form.kind == KernelForm::product ? 1 : 0;
      }
    }
    return loaded.size() > kMostLoaded || products > kMostProductsLoaded;
  }

  bool absorb(NodeId into, NodeId from) {
    Group &kept = groups_[into], &gone = groups_[from];
    if (kept.loop->members.size() + gone.loop->members.size() > kMostMembers) return false;
    std::optional<Loop> loop = merged(graph_, *kept.loop, *gone.loop);
    if (!loop || is_too_large(*loop)) return false;
    kept.loop = std::move(loop);
    kept.writes_input |= gone.writes_input;
    kept.last_user = std::max(kept.last_user, gone.last_user);
    if (kept.position == kNone) kept.after = std::max(kept.after, gone.after);
    gone.loop.reset();
    gone.merged_into = into;
    return true;
  }

  /// Gives a group its position in the order. A loop may instead merge into the last step that it depends on, unless it
  /// writes to an input: that could move the write ahead of a node that can throw.
  void close(NodeId id) {
    Group& group = groups_[id];
    if (group.loop && group.after != kNone && !group.writes_input) {
      const NodeId last = order_[group.after];
      if (groups_[last].loop && absorb(last, id)) return;
    }
    group.position = static_cast<int32_t>(order_.size());
    order_.push_back(id);
  }

  const Graph& graph_;
  std::vector<NodeId> producers_;
  std::vector<NodeId> last_user_;
  std::vector<Users> users_;           ///< For each memory, indexed by its first value.
  std::vector<NodeId> input_writers_;  ///< The nodes that have written to an input since the last node that can fail.
  std::vector<Group> groups_;
  std::vector<NodeId> order_;
};

}  // namespace

Steps fuse_loops(const Graph& graph, bool sizes_are_fixed) { return Fuser(graph).run(sizes_are_fixed); }

}  // namespace pullback::graph
