#include "pullback/compiler/codegen/lower.h"

#include <map>

namespace pullback::codegen {
namespace {

using pullback::detail::KernelForm;

using graph::Access;
using graph::Member;
using graph::Role;

Array::Walk walk_of(const Access& access) {
  if (access.strides.empty() || access.strides.back() == 0) return Array::Walk::fixed;
  return access.strides.back() == 1 ? Array::Walk::unit : Array::Walk::strided;
}

class Lowering {
 public:
  explicit Lowering(const graph::Graph& graph) : graph_(graph) {}

  void add(const Member& member) {
    const graph::Node& node = graph_.nodes[member.node];
    const DType dtype = graph_.values[member.write.value].dtype;
    if (member.role == Role::column_sum || member.role == Role::total_sum) {
      const Register term = term_of(member, dtype);
      const Register sum = member.role == Role::total_sum ? loop_body().fold(kernels::Reduction::sum, term) : term;
      loop_body().stores.push_back({add_array({member.write, member.role}, loop_body().type_of(sum)), sum, true});
      return;
    }
    Register result = 0;
    if (member.role == Role::row_fold) {
      const kernels::Reduction reduction = reduction_of(node);
      const bool squares = reduction == kernels::Reduction::sum_of_squares;
      result = loop_body().fold(squares ? kernels::Reduction::sum : reduction, term_of(member, dtype));
    } else if (member.pick) {
      result = gather(member);
    } else {
      result = node.form.kind == KernelForm::formula ? apply_formula(member) : read(member.reads[0]);
    }
    result = made_[member.write.value] = loop_body().cast(result, dtype);
    if (member.stored) loop_body().stores.push_back({add_array({member.write}, dtype), result, false});
  }

  Lowered finish() { return std::move(lowered_); }

 private:
  static kernels::Reduction reduction_of(const graph::Node& node) {
    return static_cast<kernels::Reduction>(node.form.variant);
  }

  LoopBody& loop_body() { return lowered_.loop_body; }

  size_t add_array(Binding binding, DType dtype) {
    loop_body().arrays.push_back({dtype, walk_of(binding.access)});
    lowered_.bindings.push_back(std::move(binding));
    return lowered_.bindings.size() - 1;
  }

  Register read(const Access& access) {
    if (const auto made = made_.find(access.value); made != made_.end()) return made->second;
    const auto is_it = [&](const Binding& each) {
      return !each.pick && each.access.value == access.value && each.access.same_elements(access);
    };
    const size_t array = std::ranges::find_if(lowered_.bindings, is_it) - lowered_.bindings.begin();
    if (array == lowered_.bindings.size()) add_array({access}, graph_.values[access.value].dtype);
    return loop_body().load(array);
  }

  Register gather(const Member& member) {
    const size_t index = add_array({member.reads[1]}, DType::int64);
    const size_t table = add_array({member.reads[0], Role::map, member.pick}, graph_.values[member.write.value].dtype);
    loop_body().arrays[table].index = static_cast<int32_t>(index);
    return loop_body().load(table);
  }

  Register term_of(const Member& fold, DType dtype) {
    const Register element = loop_body().cast(read(fold.reads[0]), compute_dtype(dtype));
    if (reduction_of(graph_.nodes[fold.node]) != kernels::Reduction::sum_of_squares) return element;
    return loop_body().add({Opcode::multiply, compute_dtype(dtype), {element, element, -1, -1}});
  }

  Register apply_formula(const Member& member) {
    const graph::Node& node = graph_.nodes[member.node];
    const DType meeting = node.operand_dtype;
    std::vector<Register> operands;
    for (const Access& access : member.reads) {
      const bool rounds = node.form.compares && is_half(meeting) && graph_.values[access.value].dtype != meeting;
      operands.push_back(loop_body().cast(read(access), rounds ? meeting : compute_dtype(meeting)));
    }
    return loop_body().formula(node.form.variant, operands);
  }

  const graph::Graph& graph_;
  Lowered lowered_;
  std::map<graph::ValueId, Register> made_;
};

}  // namespace

Lowered lower(const graph::Graph& graph, const graph::Loop& loop) {
  Lowering lowering(graph);
  for (const Member& member : loop.members) lowering.add(member);
  return lowering.finish();
}

}  // namespace pullback::codegen
