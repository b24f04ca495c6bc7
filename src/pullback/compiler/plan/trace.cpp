#include "pullback/compiler/plan/trace.h"

#include <map>

#include "pullback/compiler/passes/rules.h"
#include "pullback/sym/shape_math.h"

namespace pullback::capture {
namespace {

using graph::kNone;
using graph::Value;
using graph::View;

enum Tag : int64_t { input_tag, call_tag, include_tag, choice_tag, saved_tag, escape_tag };

// Markers that take the place of a value's id: for a plain number, and for an omitted result.
constexpr int64_t kNumberWord = -2;
constexpr int64_t kOmittedWord = -3;

template <class... Values>
void put(std::vector<int64_t>& words, Values... values) {
  (words.push_back(static_cast<int64_t>(values)), ...);
}

/// Added to the rank of a complex view.
constexpr int64_t kComplexMark = 1 << 16;

void put_real_view(std::vector<int64_t>& words, ValueId value, const Geometry& geometry, int64_t origin, int64_t mark) {
  put(words, value, std::ssize(geometry.shape) + mark);
  for (const SymInt size : geometry.shape) put(words, size.identity());
  for (const SymInt stride : geometry.strides) put(words, stride.identity());
  put(words, geometry.offset.identity() - origin);
}

void put_view(std::vector<int64_t>& words, ValueId value, DType dtype, const Geometry& geometry, int64_t origin) {
  if (is_complex(dtype)) return put_real_view(words, value, detail::geometry_of_parts(geometry), origin, kComplexMark);
  put_real_view(words, value, geometry, origin, 0);
}

/// The view itself if it has no gaps and no repeats, and otherwise the run of memory that it spans.
Geometry own_layout(const Geometry& view) {
  if (is_dense(view.shape, view.strides)) return view;
  return {{memory_span(view.shape, view.strides)}, {1}, view.offset};
}

/// A layout that covers both `known` and `view`. If one of them covers the other, it keeps its shape. Otherwise the
/// result is the run of memory from the first element of either to the last.
Geometry covering_layout(const Geometry& known, const Geometry& view) {
  const SymInt known_span = memory_span(known.shape, known.strides), view_span = memory_span(view.shape, view.strides);
  if (view_span == 0) return known;
  if (known_span == 0) return own_layout(view);
  const SymInt first = std::min(known.offset, view.offset);
  const SymInt span = std::max(known.offset + known_span, view.offset + view_span) - first;
  if (span == known_span) return known;
  return span == view_span ? own_layout(view) : Geometry{{span}, {1}, first};
}

/// Reads the words back into a graph. Its methods mirror those with which `Trace` wrote them.
class TraceReader {
 public:
  graph::Graph read(const Trace& trace) && {
    read_words(trace);
    return std::move(graph_);
  }

 private:
  /// The state of reading an included trace.
  struct Inclusion {
    const int64_t* bindings;             ///< The next of them, among the including trace's words.
    std::vector<Trace::Binding> places;  ///< For each of its values so far.
  };

  void read_words(const Trace& trace) {
    next_ = trace.words().data();
    for (const int64_t* end = next_ + trace.words().size(); next_ != end;) {
      switch (take()) {
        case input_tag: read_input(); break;
        case call_tag: read_call(); break;
        case include_tag: read_included(); break;
        case choice_tag: read_choice(); break;
        case saved_tag:
          graph_.saved.push_back(read_view());
          graph_.values[graph_.saved.back().value].is_exposed |= take<bool>();
          break;
        default:
          if (const auto value = take<ValueId>(); !inclusion_) graph_.values[value].escapes = true;
      }
    }
  }

  void read_input() {
    const auto dtype = take<DType>();
    if (!inclusion_) {
      graph_.add({.kind = Value::Kind::input, .dtype = dtype, .source = inputs_++});
      return;
    }
    inclusion_->places.push_back({static_cast<ValueId>(inclusion_->bindings[0]), inclusion_->bindings[1]});
    inclusion_->bindings += 2;
  }

  void read_included() {
    const auto* included = reinterpret_cast<const Trace*>(take());
    inclusion_ = {.bindings = next_};
    read_words(*included);
    next_ = std::exchange(inclusion_, std::nullopt)->bindings;
  }

  void read_choice() {
    const bool is_alternative = take<bool>();
    const View usual = take_view(), alternative = take_view();
    const Value copy{.kind = Value::Kind::made, .dtype = graph_.values[usual.value].dtype, .layout = usual.geometry};
    graph_.nodes.push_back(graph::copy_node(is_alternative ? alternative : usual, {add(copy), usual.geometry}));
  }

  ValueId add(Value value) {
    const ValueId id = graph_.add(std::move(value));
    if (inclusion_) inclusion_->places.push_back({id, 0});
    return id;
  }

  template <class T = int64_t>
  T take() {
    return static_cast<T>(*next_++);
  }

  Shape take_list(size_t count) {
    next_ += count;
    return {next_ - count, next_};
  }

  View take_view() {
    const auto value = take<ValueId>();
    const auto marked_rank = take<size_t>(), rank = marked_rank % kComplexMark;
    View view{value, {take_list(rank), take_list(rank), take()}, marked_rank != rank};
    if (inclusion_ && value != kNone) {
      view.value = inclusion_->places[value].value;
      view.geometry.offset += inclusion_->places[value].shift;
    }
    return view;
  }

  View read_view() {
    if (*next_ == kNumberWord) {
      take();
      return {add({.kind = Value::Kind::scalar, .dtype = take<DType>(), .source = scalars_++, .is_number = true}), {}};
    }
    View view = take_view();
    if (view.value != kNone) extend_input_layout(view);
    return view;
  }

  /// Widens the layout of an input so that it takes in one more view of it. A trace holds only the views, and the
  /// layout says how much of the input a backward pass or a saved-tensor hook has to keep.
  void extend_input_layout(const View& view) {
    Value& input = graph_.values[graph_.values[view.value].memory];
    if (input.kind != Value::Kind::input) return;
    has_layout_.resize(graph_.values.size());
    input.layout = has_layout_[input.memory] ? covering_layout(input.layout, view.geometry) : own_layout(view.geometry);
    has_layout_[input.memory] = true;
  }

  graph::Argument read_argument(graph::Node& node) {
    const auto kind = take<Arg::Kind>();
    graph::Argument argument(kind, 0);
    if (const auto passing = take<Trace::Passing>(); passing != Trace::Passing::fixed) {
      argument.scalar = scalars_++;
      if (passing == Trace::Passing::named) {
        const int64_t value = take();
        argument.scalar = named_.emplace(value, argument.scalar).first->second;
        argument.plain = Arg(value != 0);
      }
      return argument;
    }
    switch (kind) {
      case Arg::Kind::none: break;
      case Arg::Kind::tensor:
      case Arg::Kind::tensors:
        argument.tensor_count = take<size_t>();
        for (size_t i = 0; i < argument.tensor_count; ++i) node.inputs.push_back(read_view());
        break;
      case Arg::Kind::sizes: argument.sizes = take_list(take<size_t>()); break;
      case Arg::Kind::text:
        for (auto left = take(); left > 0; --left) argument.text += take<char>();
        break;
      case Arg::Kind::boolean: argument.plain = take<bool>(); break;
      case Arg::Kind::dtype: argument.plain = take<DType>(); break;
      case Arg::Kind::device: argument.plain = take<Device>(); break;
      case Arg::Kind::format: argument.plain = take<MemoryFormat>(); break;
      default: argument.plain = take();
    }
    return argument;
  }

  View read_result() {
    if (*next_ == kOmittedWord) {
      take();
      return {kNone, {}};
    }
    View view = take_view();
    const Geometry layout = view.value == kNone ? view.geometry : Geometry();
    view.value = add({.kind = Value::Kind::made, .dtype = take<DType>(), .previous = view.value, .layout = layout});
    return view;
  }

  void read_call() {
    const auto* op = reinterpret_cast<const Op*>(take());
    graph::Node node{.op = op, .form = op->form, .in_place = take<bool>(), .operand_dtype = take<DType>()};
    if (take<bool>()) node.line = lines_++;
    const auto results = take<size_t>();
    for (auto left = node.op->params().size(); left > 0; --left) node.arguments.push_back(read_argument(node));
    while (node.results.size() < results) node.results.push_back(read_result());
    const auto holds_complex = [&](const View& view) {
      return view.is_complex || (view.value != kNone && is_complex(graph_.values[view.value].dtype));
    };
    if (std::ranges::any_of(node.inputs, holds_complex) || std::ranges::any_of(node.results, holds_complex))
      node.form = {};
    graph_.nodes.push_back(std::move(node));
  }

  const int64_t* next_ = nullptr;
  std::optional<Inclusion> inclusion_;
  std::map<int64_t, int32_t> named_;  ///< The first scalar that has each value which the words name.
  graph::Graph graph_;
  std::vector<bool> has_layout_;
  int32_t inputs_ = 0;
  int32_t scalars_ = 0;
  int32_t lines_ = 0;
};

}  // namespace

void Trace::clear() {
  words_.clear();
  included_.clear();
  scalars.clear();
  lines.clear();
  values_ = inputs_ = 0;
  calls_ = 0;
}

ValueId Trace::add_input(DType dtype) {
  put(words_, input_tag, real_dtype(dtype));
  ++inputs_;
  return values_++;
}

void Trace::begin_call(const Op& op, bool in_place, DType operand_dtype, bool can_fail, size_t results) {
  put(words_, call_tag, reinterpret_cast<intptr_t>(&op), in_place, operand_dtype, can_fail, results);
  ++calls_;
}

void Trace::add_argument(const Arg& arg, Passing passing) {
  put(words_, arg.kind(), passing);
  if (passing != Passing::fixed) {
    scalars.push_back(arg.as<Scalar>());
    if (passing == Passing::named) put(words_, arg.as<int64_t>());
    return;
  }
  switch (arg.kind()) {
    case Arg::Kind::none: break;
    case Arg::Kind::tensor:
    case Arg::Kind::tensors: put(words_, arg.tensors().size()); break;
    case Arg::Kind::sizes:
      put(words_, arg.as<IntList>().size());
      for (const int64_t size : arg.as<IntList>()) put(words_, size);
      break;
    case Arg::Kind::text:
      put(words_, arg.as<std::string_view>().size());
      for (const char letter : arg.as<std::string_view>()) put(words_, static_cast<unsigned char>(letter));
      break;
    default: put(words_, arg.as<int64_t>());
  }
}

void Trace::add_operand(ValueId value, DType dtype, const Geometry& geometry, int64_t origin) {
  put_view(words_, value, dtype, geometry, origin);
}

void Trace::add_number(Scalar number) {
  put(words_, kNumberWord, number.dtype());
  scalars.push_back(number);
  ++values_;
}

ValueId Trace::add_result(ValueId overwritten, DType dtype, const Geometry& geometry, int64_t origin) {
  put_view(words_, overwritten, dtype, geometry, origin);
  put(words_, real_dtype(dtype));
  return values_++;
}

void Trace::omit_result() { put(words_, kOmittedWord); }

ValueId Trace::include(const std::shared_ptr<const Trace>& other, std::span<const Binding> inputs) {
  put(words_, include_tag, reinterpret_cast<intptr_t>(other.get()));
  for (const Binding& input : inputs) put(words_, input.value, input.shift);
  included_.push_back(other);
  calls_ += other->calls_;
  return std::exchange(values_, values_ + other->values_ - other->inputs_);
}

Trace::Choice Trace::add_choice(ValueId value, DType dtype, const Geometry& geometry, ValueId alternative,
                                const Geometry& layout) {
  put(words_, choice_tag, false);
  const size_t word = words_.size() - 1;
  put_view(words_, value, dtype, geometry, 0);
  put_view(words_, alternative, dtype, layout, 0);
  return {values_++, word};
}

void Trace::add_saved(ValueId value, DType dtype, const Geometry& geometry, int64_t origin, bool is_exposed) {
  put(words_, saved_tag);
  put_view(words_, value, dtype, geometry, origin);
  put(words_, is_exposed);
}

void Trace::add_escape(ValueId value) { put(words_, escape_tag, value); }

graph::Graph Trace::to_graph() const { return TraceReader().read(*this); }

}  // namespace pullback::capture
