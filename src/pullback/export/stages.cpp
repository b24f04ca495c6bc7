#include "pullback/export/stages.h"

#include <set>

#include "pullback/export/program.h"

namespace pullback::detail::exported {
namespace {

/// The stages over which a value has to be handed on.
struct Lifetime {
  int first = INT32_MAX;
  int last = -1;
};

class Cutter {
 public:
  Cutter(const ExportedModule& whole, const std::vector<Tensor>& values, const std::vector<size_t>& cuts)
      : whole_(whole), program_(whole.program()), values_(values), lives_(values.size()), users_(values.size()) {
    bounds_.push_back(0);
    bounds_.insert(bounds_.end(), cuts.begin(), cuts.end());
    bounds_.push_back(program_.instructions.size());
    for (const Program::Input& input : program_.inputs) use(input.value, 0);
    for (int stage = 0; stage < count(); ++stage) {
      for (const Instruction& instruction : instructions_of(stage)) {
        for (const int32_t value : instruction.operands) use(value, stage);
        for (const int32_t value : instruction.results) use(value, stage);
      }
    }
    for (const int32_t value : program_.outputs) use(value, count() - 1);
    // A trained weight belongs to the first stage that uses it and is passed on from there, so that it has a single
    // gradient. Numbers and other stored tensors are copied into each stage that uses them.
    for (const auto& [value, number] : program_.numbers) lives_[value].first = INT32_MAX;
    for (const int32_t value : program_.stored) {
      if (!values[value].requires_grad()) lives_[value].first = INT32_MAX;
    }
    for (int stage = count() - 1; stage > 0; --stage) carry_sizes_into(stage);
  }

  int count() const { return static_cast<int>(bounds_.size()) - 1; }

  ExportedModule stage(int index) const {
    auto part = std::make_shared<Program>(
        Program{.sizes = program_.sizes, .value_count = program_.value_count, .numbers = program_.numbers});
    if (index == 0) {
      part->guards = program_.guards;
      part->inputs = program_.inputs;
    }
    for (const int32_t value : entering(index))
      part->inputs.push_back({value, values_[value].dtype(), values_[value].shape().copy()});
    part->instructions.assign(instructions_of(index).begin(), instructions_of(index).end());
    part->outputs = index + 1 < count() ? entering(index + 1) : program_.outputs;
    check_writes(index);
    std::vector<StoredTensor> stored;
    for (size_t i = 0; i < program_.stored.size(); ++i) {
      const int32_t value = program_.stored[i];
      if (!users_[value].contains(index) || lives_[value].first < index) continue;
      part->stored.push_back(value);
      stored.push_back(whole_.tensors()[i]);
    }
    return {std::move(part), std::move(stored)};
  }

 private:
  std::span<const Instruction> instructions_of(int stage) const {
    return std::span(program_.instructions).subspan(bounds_[stage], bounds_[stage + 1] - bounds_[stage]);
  }

  void use(int32_t value, int stage) {
    if (value == kNone) return;
    lives_[value] = {std::min(lives_[value].first, stage), std::max(lives_[value].last, stage)};
    users_[value].insert(stage);
  }

  std::vector<int32_t> entering(int stage) const {
    std::vector<int32_t> found;
    for (int32_t value = 0; value < std::ssize(lives_); ++value) {
      if (lives_[value].first < stage && stage <= lives_[value].last) found.push_back(value);
    }
    return found;
  }

  /// A stage learns the dynamic sizes from its inputs' shapes. If it needs a size that they lack, an input of the uncut
  /// program that has it is passed along too.
  void carry_sizes_into(int stage) {
    for (const Program::Input& input : program_.inputs) {
      for (const SymInt size : input.shape) {
        const auto has_it = [&](int32_t value) {
          return std::ranges::count(values_[value].shape(), size.identity(), &SymInt::identity) > 0;
        };
        if (size.is_symbolic() && std::ranges::none_of(entering(stage), has_it)) use(input.value, stage);
      }
    }
  }

  /// Rejects writes that would be lost between stages: tensors stop sharing memory when they are passed on, and each
  /// stage has its own copy of a buffer.
  void check_writes(int stage) const {
    for (const Instruction& instruction : instructions_of(stage)) {
      if (!instruction.in_place) continue;
      const auto is_written = [&](int32_t value) {
        return values_[value].impl()->storage == values_[instruction.operands[0]].impl()->storage;
      };
      const auto is_copied = [&](int32_t value) { return is_written(value) && users_[value].size() > 1; };
      check<NotImplementedError>(
          std::ranges::count_if(entering(stage), is_written) < 2 && std::ranges::none_of(program_.stored, is_copied),
          "stage {} writes with {}_ to memory that it shares with another; move the split point", stage,
          instruction.op->public_name());
    }
  }

  const ExportedModule& whole_;
  const Program& program_;
  const std::vector<Tensor>& values_;
  std::vector<size_t> bounds_;
  std::vector<Lifetime> lives_;
  std::vector<std::set<int>> users_;
};

}  // namespace

std::vector<ExportedModule> cut_into_stages(const ExportedModule& whole, const std::vector<Tensor>& values,
                                            const std::vector<size_t>& cuts) {
  const Cutter cutter(whole, values, cuts);
  std::vector<ExportedModule> stages;
  stages.reserve(cutter.count());
  for (int index = 0; index < cutter.count(); ++index) stages.push_back(cutter.stage(index));
  return stages;
}

}  // namespace pullback::detail::exported
