// An instruction that uses a fold (a reduction of the row) can run only after the whole row has been read. So the
// generated code walks each row once for each generation of folds, first in wide vectors and then in narrower ones. A
// value that is constant along the row is computed once, before the first walk that needs it. Other values are computed
// again in each walk.
//
// A call of an eager kernel is fast only on many elements at once. So a walk with calls goes strip by strip: it makes
// each call for the whole strip, into a buffer, and then runs the loop, which reads those buffers.
#include "pullback/compiler/codegen/llvm_text.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "pullback/base/function_ref.h"
#include "pullback/compiler/codegen/llvm_block.h"

namespace pullback::codegen {
namespace {

using detail::BlockText;

constexpr int64_t kStripLength = 256;

class FunctionWriter {
 public:
  explicit FunctionWriter(const LoopBody& loop_body)
      : loop_body_(loop_body),
        row_(loop_body.instructions.size()),
        buffers_(row_.size()),
        next_array_(loop_body.arrays.size()) {
    for (const Instruction& instruction : loop_body.instructions) {
      bool varies =
          instruction.opcode == Opcode::load && loop_body.arrays[instruction.attribute].walk != Array::Walk::fixed;
      int generation = 0;
      for (const Register operand : instruction.operands) {
        if (operand < 0) continue;
        varies |= varies_[operand];
        generation = std::max(generation, generation_[operand]);
      }
      const bool folds = instruction.opcode == Opcode::fold;
      varies_.push_back(varies && !folds);
      generation_.push_back(generation + (folds ? 1 : 0));
      calls_ |= instruction.opcode == Opcode::call;
    }
  }

  std::string write(std::string_view name) {
    out_.line(
        "define void @{}(ptr %arrays, ptr %steps, ptr %formulas, i64 %rows, i64 %columns) nounwind {{\nentry:", name);
    write_entry();
    out_.line("br label %row\nrow:\n%r = phi i64 [0, %entry], [%next_r, %row_end]");
    for (size_t i = 0; i < loop_body_.arrays.size(); ++i) {
      out_.line("%row{0} = getelementptr i8, ptr %array{0}, i64 {1}", i, row_offset(i, "%r"));
      if (loop_body_.arrays[i].index >= 0) prefetch_later_row(i);
    }
    for (int generation = 0; generation <= std::ranges::max(generation_); ++generation) walk_row(generation);
    write_stores(
        out_, "0", [&](const Store& store) { return !is_along_row(store); }, [&](Register id) { return for_row(id); });
    out_.line("br label %row_end\nrow_end:\n%next_r = add i64 %r, 1");
    out_.line("br i1 {}, label %row, label %done\ndone:\nret void\n}}", out_.let("icmp slt i64 %next_r, %rows"));
    for (const std::string& declaration : function_.declarations) out_.text += declaration;
    return std::move(out_.text);
  }

 private:
  struct Columns {
    std::string first;
    std::string end;
  };

  /// The body of one loop along the row.
  struct Body {
    BlockText block;
    std::string column;
    std::vector<std::string> values;
  };

  bool is_along_row(const Store& store) const { return loop_body_.arrays[store.array].walk != Array::Walk::fixed; }

  void write_entry() {
    if (calls_) {
      out_.line("%operands = alloca [{} x ptr]", kernels::kMostPointwiseInputs);
      for (int i = 0; i < kernels::kMostPointwiseInputs; ++i)
        out_.line("%scratch{} = alloca [{} x double], align 64", i, kStripLength);
    }
    for (Register id = 0; id < std::ssize(row_); ++id) {
      if (varies_[id] && loop_body_.instructions[id].opcode == Opcode::call)
        out_.line("%results{} = alloca [{} x {}], align 64", id, kStripLength, out_.type(loop_body_.type_of(id)));
    }
    for (size_t i = 0; i < loop_body_.arrays.size(); ++i) {
      out_.line("%array{} = load ptr, ptr {}", i, out_.let("getelementptr ptr, ptr %arrays, i64 {}", i));
      out_.line("%row_step{} = load i64, ptr {}", i, out_.let("getelementptr i64, ptr %steps, i64 {}", 2 * i));
      out_.line("%column_step{} = load i64, ptr {}", i, out_.let("getelementptr i64, ptr %steps, i64 {}", 2 * i + 1));
    }
    for (size_t i = 0, step = 2 * loop_body_.arrays.size(); i < loop_body_.arrays.size(); ++i) {
      if (loop_body_.arrays[i].index < 0) continue;
      for (const char* name : {"table_size", "table_step"})
        out_.line("%{}{} = load i64, ptr {}", name, i, out_.let("getelementptr i64, ptr %steps, i64 {}", step++));
    }
  }

  /// The bytes from the start of an array to a row of the loop.
  std::string row_offset(size_t array, const std::string& row) {
    std::string plain = out_.let("mul i64 {}, %row_step{}", row, array);
    const int32_t index = loop_body_.arrays[array].index;
    if (index < 0) return plain;
    const std::string address = out_.let("getelementptr i8, ptr %array{}, i64 {}", index, row_offset(index, row));
    const std::string given = out_.let("load i64, ptr {}, align 1", address);
    const std::string wrap = out_.let("and i64 {}, %table_size{}", out_.let("ashr i64 {}, 63", given), array);
    const std::string place = out_.let("add i64 {}, {}", given, wrap);
    return out_.let("add i64 {}, {}", plain, out_.let("mul i64 {}, %table_step{}", place, array));
  }

  /// The hardware cannot foresee which row of a table comes next, though it can follow a long one.
  void prefetch_later_row(size_t table) {
    constexpr int kRowsAhead = 8, kFetchedBytes = 256, kLineBytes = 64;
    function_.declarations.insert("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)\n");
    const std::string later = out_.let("add i64 %r, {}", kRowsAhead);
    const std::string row = out_.let("select i1 {}, i64 {}, i64 %r", out_.let("icmp slt i64 {}, %rows", later), later);
    const std::string start = out_.let("getelementptr i8, ptr %array{}, i64 {}", table, row_offset(table, row));
    for (int byte = 0; byte < kFetchedBytes; byte += kLineBytes) {
      out_.line("call void @llvm.prefetch.p0(ptr {}, i32 0, i32 3, i32 1)",
                out_.let("getelementptr i8, ptr {}, i64 {}", start, byte));
    }
  }

  template <class ValueOf>
  std::string evaluate(BlockText& block, const std::string& column, Register id, const ValueOf& value_of) {
    const Instruction& instruction = loop_body_.instructions[id];
    if (instruction.opcode == Opcode::constant) return block.constant(instruction.type, instruction.attribute);
    if (instruction.opcode == Opcode::load)
      return block.load(instruction.attribute, loop_body_.arrays[instruction.attribute], column);
    std::vector<std::string> operands;
    for (const Register operand : instruction.operands) {
      if (operand >= 0) operands.push_back(value_of(operand));
    }
    return block.compute(instruction, loop_body_.type_of(instruction.operands[0]), operands);
  }

  const std::string& for_row(Register id) {
    if (row_[id].empty()) row_[id] = evaluate(out_, "0", id, [&](Register operand) { return for_row(operand); });
    return row_[id];
  }

  const std::string& for_point(Body& body, Register id) {
    std::string& value = body.values[id];
    if (!value.empty()) return value;
    if (varies_[id] && loop_body_.instructions[id].opcode == Opcode::call)
      return value = body.block.load(buffers_[id], {loop_body_.type_of(id), Array::Walk::unit}, body.column);
    if (!varies_[id] && loop_body_.instructions[id].opcode != Opcode::constant)
      return value = body.block.broadcast(loop_body_.type_of(id), for_row(id));
    return value = evaluate(body.block, body.column, id, [&](Register operand) { return for_point(body, operand); });
  }

  template <class IsDue, class ValueOf>
  void write_stores(BlockText& block, const std::string& column, const IsDue& is_due, const ValueOf& value_of) {
    // Compute all values before the first store, which may overwrite an operand of another value.
    for (const Store& store : loop_body_.stores) {
      if (is_due(store)) value_of(store.value);
    }
    for (const Store& store : loop_body_.stores) {
      if (!is_due(store)) continue;
      const Array& array = loop_body_.arrays[store.array];
      std::string value = value_of(store.value);
      if (store.adds)
        value = block.compute({Opcode::add, array.dtype}, array.dtype, {block.load(store.array, array, column), value});
      block.store(store.array, array, column, std::move(value));
    }
  }

  static int64_t identity_bits(const Instruction& fold) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const auto reduction = static_cast<kernels::Reduction>(fold.attribute);
    if (reduction == kernels::Reduction::sum) return 0;
    return std::bit_cast<int64_t>(reduction == kernels::Reduction::max ? -kInfinity : kInfinity);
  }

  void walk_row(int generation) {
    std::vector<Register> folds;
    for (Register id = 0; id < std::ssize(loop_body_.instructions); ++id) {
      if (loop_body_.instructions[id].opcode != Opcode::fold || generation_[id] != generation + 1) continue;
      folds.push_back(id);
      row_[id] = out_.constant(loop_body_.type_of(id), identity_bits(loop_body_.instructions[id]));
    }
    const auto is_due = [&](const Store& store) {
      return is_along_row(store) && generation_[store.value] == generation;
    };
    if (folds.empty() && std::ranges::none_of(loop_body_.stores, is_due)) return;
    const auto write_stores_of = [&](Body& body) {
      write_stores(body.block, body.column, is_due, [&](Register id) { return for_point(body, id); });
    };
    std::vector<bool> needed(row_.size());
    for (const Register id : folds) needed[loop_body_.instructions[id].operands[0]] = true;
    for (const Store& store : loop_body_.stores) needed[store.value] = needed[store.value] || is_due(store);
    const std::vector<Register> calls = calls_for(std::move(needed));
    if (calls.empty()) return write_loops({"0", "%columns"}, folds, write_stores_of);
    write_strips(folds, [&](const Columns& strip) {
      for (const Register id : calls) write_call(id, strip);
      write_loops(strip, folds, write_stores_of);
    });
  }

  /// The calls along the row on which the `needed` values depend, in order.
  std::vector<Register> calls_for(std::vector<bool> needed) const {
    std::vector<Register> calls;
    for (auto id = static_cast<Register>(needed.size()); id-- > 0;) {
      if (!needed[id] || !varies_[id]) continue;
      if (loop_body_.instructions[id].opcode == Opcode::call) calls.push_back(id);
      for (const Register operand : loop_body_.instructions[id].operands) {
        if (operand >= 0) needed[operand] = true;
      }
    }
    std::ranges::reverse(calls);
    return calls;
  }

  /// Writes a loop over the strips of a row, which carries the results of the folds from each to the next.
  void write_strips(const std::vector<Register>& folds, FunctionRef<void(const Columns&)> write_strip) {
    const std::string label = function_.fresh_name();
    const Columns strip{fmt::format("%{}.first", label), fmt::format("%{}.end", label)};
    out_.line("br label %{0}.before\n{0}.before:\nbr label %{0}\n{0}:", label);
    out_.line("{0} = phi i64 [0, %{2}.before], [{1}, %{2}.again]", strip.first, strip.end, label);
    for (const Register id : folds) {
      row_[id] = out_.let("phi {0} [{1}, %{2}.before], [%{2}.fold{3}, %{2}.again]", out_.type(loop_body_.type_of(id)),
                          row_[id], label, id);
    }
    const std::string full = out_.let("add i64 {}, {}", strip.first, kStripLength);
    const std::string more = out_.let("icmp slt i64 {}, %columns", full);
    out_.line("{} = select i1 {}, i64 {}, i64 %columns", strip.end, more, full);
    write_strip(strip);
    for (const Register id : folds)
      out_.line("%{}.fold{} = freeze {} {}", label, id, out_.type(loop_body_.type_of(id)), row_[id]);
    out_.line("br label %{0}.again\n{0}.again:\nbr i1 {1}, label %{0}, label %{0}.after\n{0}.after:", label, more);
  }

  /// Makes a buffer into an array whose columns are those of the strip, and returns its number.
  size_t add_strip_array(const std::string& buffer, DType type, const Columns& strip) {
    out_.line("%row{} = getelementptr {}, ptr {}, i64 {}", next_array_, out_.type(type), buffer,
              out_.let("sub i64 0, {}", strip.first));
    return next_array_++;
  }

  void write_call(Register id, const Columns& strip) {
    const Instruction& call = loop_body_.instructions[id];
    std::vector<std::string> addresses;
    std::vector<std::pair<size_t, Register>> computed;
    for (const Register operand : call.operands) {
      if (operand < 0) continue;
      const Instruction& source = loop_body_.instructions[operand];
      const Array* array = source.opcode == Opcode::load ? &loop_body_.arrays[source.attribute] : nullptr;
      if (array != nullptr && array->dtype == call.type && array->walk == Array::Walk::unit) {
        addresses.push_back(
            out_.let("getelementptr {}, ptr %row{}, i64 {}", out_.type(call.type), source.attribute, strip.first));
      } else if (varies_[operand] && source.opcode == Opcode::call) {
        addresses.push_back(fmt::format("%results{}", operand));
      } else {
        addresses.push_back(fmt::format("%scratch{}", addresses.size()));
        computed.emplace_back(add_strip_array(addresses.back(), call.type, strip), operand);
      }
    }
    const auto write_operands = [&](Body& body) {
      for (const auto& [array, operand] : computed)
        body.block.store(array, {call.type, Array::Walk::unit}, body.column, for_point(body, operand));
    };
    if (!computed.empty()) write_loops(strip, {}, write_operands);
    const std::string results = fmt::format("%results{}", id);
    out_.call_kernel(call, out_.let("sub i64 {}, {}", strip.end, strip.first), results, addresses);
    buffers_[id] = add_strip_array(results, call.type, strip);
  }

  void write_loops(Columns columns, const std::vector<Register>& folds, FunctionRef<void(Body&)> write_body) {
    for (const int64_t width : {kWidestVector, kNarrowestVector, int64_t{1}}) {
      columns.first = write_loop(width, columns, folds, write_body);
      if (loop_body_.row_multiple % width == 0) break;
    }
  }

  /// Writes a loop over the columns, for as long as full vectors of `width` fit. Returns the column at which it stops.
  std::string write_loop(int64_t width, const Columns& columns, const std::vector<Register>& folds,
                         FunctionRef<void(Body&)> write_body) {
    const std::string label = function_.fresh_name();
    Body body{{function_, width}, fmt::format("%{}.column", label), std::vector<std::string>(row_.size())};
    const auto so_far = [&](Register fold) { return fmt::format("%{}.fold{}", label, fold); };
    std::string phis =
        fmt::format("{0} = phi i64 [{1}, %{2}.before], [%{2}.next, %{2}.body]\n", body.column, columns.first, label);
    for (const Register id : folds) {
      const Instruction& fold = loop_body_.instructions[id];
      const std::string further = body.block.combine(fold, so_far(id), for_point(body, fold.operands[0]));
      phis += fmt::format(
          "{0} = phi {1} [{2}, %{3}.before], [{4}, %{3}.body]\n", so_far(id), body.block.type(fold.type),
          body.block.constant(fold.type, identity_bits(fold)), label, further);
    }
    write_body(body);

    out_.line("br label %{0}.before\n{0}.before:\nbr label %{0}\n{0}:\n{1}%{0}.next = add i64 {2}, {3}", label, phis,
              body.column, width);
    out_.line("br i1 {1}, label %{0}.body, label %{0}.after", label,
              out_.let("icmp sle i64 %{}.next, {}", label, columns.end));
    out_.line("{0}.body:\n{1}br label %{0}\n{0}.after:", label, body.block.text);
    for (const Register id : folds) {
      BlockText lanes(function_, width);
      const std::string folded = lanes.fold_lanes(loop_body_.instructions[id], so_far(id));
      out_.text += lanes.text;
      row_[id] = out_.combine(loop_body_.instructions[id], row_[id], folded);
    }
    return body.column;
  }

  const LoopBody& loop_body_;
  detail::FunctionText function_;
  BlockText out_{function_, 1};
  std::vector<bool> varies_;     ///< For each instruction, whether its value changes along a row.
  std::vector<int> generation_;  ///< For each instruction, how many walks of the row must precede it.
  /// For each instruction that is constant along the row, its LLVM value once that has been written.
  std::vector<std::string> row_;
  /// For each call along the row, the array that holds its results for the current strip.
  std::vector<size_t> buffers_;
  size_t next_array_;
  bool calls_ = false;
};

}  // namespace

std::string llvm_text(const LoopBody& loop_body, std::string_view name) {
  return FunctionWriter(loop_body).write(name);
}

}  // namespace pullback::codegen
