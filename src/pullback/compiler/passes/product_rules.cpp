// Rewrites around matrix products.
#include "pullback/compiler/passes/rewrite.h"
#include "pullback/compiler/passes/rules.h"
#include "pullback/compiler/passes/steps.h"
#include "pullback/sym/shape_math.h"

namespace pullback::graph {
namespace {

/// Products are merged only with those that follow within this many nodes, since their results are then all alive.
constexpr NodeId kWidestMerge = 256;
/// The shared operand must be this many times the size of what each product adds to the copies.
constexpr int64_t kLeastSharing = 4;
constexpr int64_t kMostRowsToTranspose = 128;
constexpr int64_t kLargestToTranspose = 1 << 20;
constexpr size_t kLeastUsesToTranspose = 4;

View matrix_view(const Access& access, int64_t rows, int64_t columns) {
  return {access.value, {{rows, columns}, {access.strides[0], access.strides[1]}, access.offset}};
}

/// Adds a value with the dtype of a product's result.
View new_matrix(Graph& graph, const MatrixProduct& like, int64_t rows, int64_t columns, bool by_columns = false) {
  const Geometry layout{{rows, columns}, by_columns ? Shape{1, rows} : Shape{columns, 1}, 0};
  return {graph.add({.kind = Value::Kind::made, .dtype = graph.values[like.result].dtype, .layout = layout}), layout};
}

/// Products that share their left operand and are joined side by side, or share their right one and are stacked.
class SharedProducts {
 public:
  SharedProducts(Rewriter& rewriter, NodeId first, bool shares_left)
      : rewriter_(rewriter), graph_(rewriter.graph()), first_(first), shares_left_(shares_left) {
    const NodeId end = std::min(first + kWidestMerge, static_cast<NodeId>(graph_.nodes.size()));
    if (!try_add(first)) return;
    for (NodeId id = first + 1; id < end; ++id) try_add(id);
  }

  bool merge() {
    if (members_.size() < 2) return false;
    const MatrixProduct& lead = members_[0].second;
    int64_t total = 0;
    for (const auto& [id, product] : members_) total += extent(product);
    const int64_t m = shares_left_ ? lead.m : total, n = shares_left_ ? total : lead.n;
    // The joined operand keeps the order in memory of its parts, so that copying them transposes nothing.
    const Ints& strides = (shares_left_ ? lead.b : lead.a).strides;
    const View joined =
        new_matrix(graph_, lead, shares_left_ ? lead.k : m, shares_left_ ? n : lead.k, strides[1] > strides[0]);
    const View result = new_matrix(graph_, lead, m, n);
    graph_.values[joined.value].in_pieces = true;

    std::vector<Node> nodes;
    int64_t start = 0;
    for (const auto& [id, product] : members_) {
      const View own =
          shares_left_ ? matrix_view(product.b, product.k, product.n) : matrix_view(product.a, product.m, product.k);
      nodes.push_back(copy_node(own, part_of(joined, start, extent(product))));
      start += extent(product);
    }
    Node whole = graph_.nodes[first_];
    whole.inputs[shares_left_ ? 1 : 0] = joined;
    if (shares_left_) whole.inputs[0] = matrix_view(lead.a, lead.m, lead.k);
    if (shares_left_ && whole.arguments.size() > 3) whole.arguments[3] = Argument(Arg(false));
    whole.results = {result};
    nodes.push_back(std::move(whole));

    // Each result is copied out where it was made before. A loop that follows can then take the copy in.
    start = 0;
    for (const auto& [id, product] : members_) {
      const View& own = graph_.nodes[id].results[0];
      View part = part_of(result, start, extent(product));
      part.geometry.strides = *reshaped_strides(part.geometry.shape, part.geometry.strides, own.geometry.shape);
      part.geometry.shape = own.geometry.shape;
      nodes.push_back(copy_node(std::move(part), own));
      rewriter_.replace(id, std::exchange(nodes, {}));
      start += extent(product);
    }
    return true;
  }

 private:
  int64_t extent(const MatrixProduct& product) const { return shares_left_ ? product.n : product.m; }

  bool try_add(NodeId id) {
    const Node& node = graph_.nodes[id];
    const size_t shared = shares_left_ ? 0 : 1;
    if (rewriter_.is_replaced(id) || node.form.kind != KernelForm::product ||
        node.inputs[shared] != graph_.nodes[first_].inputs[shared] ||
        rewriter_.producer(node.inputs[1 - shared].value) >= first_) {
      return false;
    }
    std::optional<MatrixProduct> product = matrix_product(graph_, node);
    if (!product) return false;
    const int64_t other = shares_left_ ? product->m : product->n;
    const Node& lead = graph_.nodes[first_];
    const bool has_same_rest =
        shares_left_ ? !product->bias
                     : node.arguments == lead.arguments && (!product->bias || node.inputs[2] == lead.inputs[2]);
    if (!has_same_rest || kLeastSharing * extent(*product) * (product->k + other) > product->k * other) return false;
    members_.emplace_back(id, std::move(*product));
    return true;
  }

  View part_of(View matrix, int64_t start, int64_t length) const {
    const size_t axis = shares_left_ ? 1 : 0;
    matrix.geometry.shape[axis] = length;
    matrix.geometry.offset = start * matrix.geometry.strides[axis];
    return matrix;
  }

  Rewriter& rewriter_;
  Graph& graph_;
  NodeId first_;
  bool shares_left_;
  std::vector<std::pair<NodeId, MatrixProduct>> members_;
};

/// The matrix kernel transposes such a right operand for each product, which with few rows costs much of the time.
bool transpose_once(Rewriter& rewriter, const Match& match) {
  Graph& graph = rewriter.graph();
  const NodeId first = match.calls[0];
  const std::optional<MatrixProduct> lead = matrix_product(graph, graph.nodes[first]);
  if (!lead || lead->b.strides[1] == 1 || lead->m > kMostRowsToTranspose || lead->k * lead->n > kLargestToTranspose)
    return false;
  std::vector<NodeId> users;
  for (NodeId id = first; id < std::ssize(graph.nodes) && (users.empty() || id - users.back() < kWidestMerge); ++id) {
    const Node &node = graph.nodes[id], &like = graph.nodes[first];
    if (!rewriter.is_replaced(id) && node.op == like.op && node.inputs[1] == like.inputs[1] &&
        node.arguments == like.arguments) {
      users.push_back(id);
    }
  }
  if (users.size() < kLeastUsesToTranspose) return false;
  const View rows = new_matrix(graph, *lead, lead->k, lead->n);
  std::vector<Node> nodes{copy_node(matrix_view(lead->b, lead->k, lead->n), rows)};
  for (const NodeId id : users) {
    Node& product = nodes.emplace_back(graph.nodes[id]);
    product.inputs[1] = rows;
    if (product.arguments.size() > 3) product.arguments[3] = Argument(Arg(false));
    rewriter.replace(id, std::exchange(nodes, {}));
  }
  return true;
}

bool read_halves(Rewriter& rewriter, const Match& match) {
  const Graph& graph = rewriter.graph();
  const NodeId id = match.calls[0];
  Node product = graph.nodes[id];
  const bool is_plain = product.form.kind == KernelForm::product;
  View& weight = is_plain ? product.inputs[1] : product.inputs.back();
  const NodeId maker = rewriter.producer(weight.value);
  if (maker == kNone || graph.values[weight.value].dtype != DType::float32 || graph.values[weight.value].in_pieces ||
      (is_plain && !matrix_product(graph, product))) {
    return false;
  }
  const Node& copy = graph.nodes[maker];
  if (copy.form.kind != KernelForm::convert || copy.in_place) return false;
  const View &halves = copy.inputs.back(), &wide = copy.results[0];
  const NodeId overwriter = rewriter.overwriter(halves.value);
  if (!is_half(graph.values[halves.value].dtype) || graph.values[halves.value].kind == Value::Kind::scalar ||
      halves.geometry.shape != wide.geometry.shape || halves.geometry.strides != wide.geometry.strides ||
      (overwriter != kNone && overwriter <= id)) {
    return false;
  }
  weight.value = halves.value;
  weight.geometry.offset += halves.geometry.offset - wide.geometry.offset;
  rewriter.replace(id, {std::move(product)});
  return true;
}

template <bool shares_left>
bool merge_with_later(Rewriter& rewriter, const Match& match) {
  return SharedProducts(rewriter, match.calls[0], shares_left).merge();
}

}  // namespace

void merge_products(Graph& graph) {
  static const Rewriter::Rule rules[] = {
      {Pattern::call("product"), merge_with_later<true>},
      {Pattern::call("product"), merge_with_later<false>},
      {Pattern::call("product"), transpose_once},
  };
  Rewriter(graph).apply(rules);
}

void widen_in_products(Graph& graph) {
  static const Rewriter::Rule rules[] = {
      {Pattern::call("product") | Pattern::call("head_loss"), read_halves},
  };
  Rewriter(graph).apply(rules);
}

}  // namespace pullback::graph
