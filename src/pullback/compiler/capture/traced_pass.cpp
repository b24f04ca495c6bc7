#include "pullback/compiler/capture/traced_pass.h"

#include <map>
#include <unordered_map>

#include "pullback/autograd/engine/plain_pass.h"
#include "pullback/compiler/capture/segment.h"
#include "pullback/compiler/capture/value_checks.h"
#include "pullback/core/thread_state.h"

namespace pullback::capture {
namespace {

/// A recorder whose segment never runs. It throws wherever a capture would run something.
class PassTracer final : public detail::Recorder {
 public:
  PassTracer(std::span<const PassOperand> operands, detail::CaptureSite& site) : operands_(operands), site_(site) {}

  TracedPass trace(const autograd::detail::PlainPass& pass) {
    Tensors results;
    {
      const Scoped recording(detail::thread_state.recorder, this);
      Tensors seeds;
      for (size_t i = pass.saved().size(); i < operands_.size(); ++i) seeds.push_back(placeholder_for(i));
      results = pass.run(seeds, [&](size_t index) { return placeholder_for(index); });
    }
    groups_.clear();
    TracedPass traced;
    for (const graph::Memory& input : segment_->seal()) {
      check(!segment_->changes(*input.storage), "a pullback writes to its operand");
      traced.inputs.push_back(sources_.at(input.storage.get()).input);
      traced.inputs.back().origin = input.offset;
      input_values_.push_back(segment_->value_in(*input.storage));
    }
    for (const Tensor& result : results) traced.results.push_back(describe(result, traced.made));
    traced.scalars = segment_->trace().scalars;
    traced.trace = std::make_shared<Trace>(segment_->trace());
    return traced;
  }

  std::optional<Tensors> defer(const Call& call, detail::TensorMetas& results) override {
    const bool gives_number = !results.empty() && results[0].is_number;
    const auto is_out_of_reach = [&](size_t, const Tensor& each) {
      return !each.impl()->is_number && (gives_number || !is_traced(each));
    };
    check(!any_tensor(call.args, is_out_of_reach), "a pullback needs a value, or makes a constant");
    if (gives_number) return std::nullopt;
    // The forward pass has checked the indices that pullbacks use.
    const bool has_check = value_check_of(call, results).passes != nullptr;
    check(has_check ? detail::thread_state.trusts_indices : !call.op.checks_values, "a pullback can fail");
    return segment_->record(call, results, false);
  }

  void flush_uses_of(const Storage& storage) override {
    check(!sources_.contains(&storage) && !segment_->touches(storage), "a pullback needs a value");
  }
  detail::CaptureSite& site() override { return site_; }

 private:
  struct Source {
    Ref<Storage> placeholder;
    TracedPass::Input input;
  };

  bool is_traced(const Tensor& tensor) const {
    return sources_.contains(tensor.impl()->storage.get()) || segment_->touches(*tensor.impl()->storage);
  }

  /// Its pending use sends whatever asks for its address to `flush_uses_of`.
  Ref<Storage> placeholder(size_t operand, ValueId kept, size_t bytes) {
    auto storage = make_ref<Storage>(nullptr, bytes, std::make_shared<bool>());
    storage->capture().external_refs = 0;
    storage->capture().pending_uses = 1;
    sources_[storage.get()] = {storage, {static_cast<uint32_t>(operand), kept, 0}};
    return storage;
  }

  Tensor placeholder_for(size_t index) {
    const PassOperand& operand = operands_[index];
    if (operand.values != nullptr) {
      Ref<SavedValues>& group = groups_[operand.values];
      if (!group) {
        const graph::Graph& forward = operand.values->plan()->traced();
        const auto kept = [&](ValueId value) {
          return graph::Memory{
              placeholder(index, value, forward.bytes(value)), -forward.memory_of(value).layout.offset.value()};
        };
        group = make_ref<SavedValues>(operand.values->plan(), kept, operand.values->scalars());
      }
      return group->read(operand.index);
    }
    const Elements& elements = operand.elements;
    if (elements.storage == nullptr) return operand.tensor;
    const graph::Memory memory{
        placeholder(index, graph::kNone, elements.spanned_bytes()), -elements.geometry->offset.value()};
    return memory.tensor(*elements.geometry, elements.dtype);
  }

  TracedPass::Result describe(const Tensor& result, std::vector<TracedPass::Made>& made) {
    if (!result.defined()) return {};
    const Storage& storage = *result.impl()->storage;
    check(!result.impl()->wrapper && storage.capture().producer == this, "a pullback passes on what it was given");
    const ValueId value = segment_->value_in(storage);
    const auto rank =
        static_cast<ValueId>(value - (std::ranges::lower_bound(input_values_, value) - input_values_.begin()));
    const auto place = std::ranges::find(made, rank, &TracedPass::Made::rank) - made.begin();
    if (place == std::ssize(made)) made.push_back({rank, storage.bytes()});
    return {static_cast<int32_t>(place), result.geometry(), result.dtype()};
  }

  std::span<const PassOperand> operands_;
  detail::CaptureSite& site_;
  std::unordered_map<const Storage*, Source> sources_;
  std::map<const SavedValues*, Ref<SavedValues>> groups_;
  std::vector<ValueId> input_values_;
  Segment::Pointer segment_ = Segment::make(*this);
};

}  // namespace

std::optional<TracedPass> trace_pass(const autograd::detail::PlainPass& pass, std::span<const PassOperand> operands,
                                     detail::CaptureSite& site) {
  try {
    return PassTracer(operands, site).trace(pass);
  } catch (const Error&) {
    // The engine runs the nodes instead, and so raises any error that is the program's.
    return std::nullopt;
  }
}

}  // namespace pullback::capture
