#include "pullback/compiler/idioms/recent_calls.h"

#include <unordered_map>

#include "pullback/core/op/op.h"
#include "pullback/core/thread_state.h"

namespace pullback::idioms {
namespace {

/// The name under which a call is kept, or null if it is not.
using Naming = const char* (*)(const Call&);

constexpr const char* kTransparent = "";

bool is_last_axis(const Call& call, int64_t axis) { return axis == call.args[0].tensors()[0].dim() - 1; }

bool folds_rows(const Call& call) {
  const auto axes = call.args[1].as<IntList>();
  return axes.size() == 1 && is_last_axis(call, axes[0]) && call.args[2].as<bool>();
}

const char* name_half(const Call& call) { return is_last_axis(call, call.args[1].as<int64_t>()) ? "part" : nullptr; }

const char* name_conversion(const Call& call) {
  if (call.input(0).impl()->is_number) return "number";
  return call.args[1].as<DType>() == call.input(0).dtype() ? kTransparent : nullptr;
}

const char* name_copy(const Call& call) {
  const Tensor &target = call.input(0), &source = call.input(1);
  return target.dtype() == source.dtype() && target.shape() == source.shape() ? kTransparent : nullptr;
}

struct Kept {
  std::string_view op;
  bool can_start;           ///< Whether a spelling may begin with it.
  Naming naming = nullptr;  ///< Null keeps every call, under the op's own name.
};

const char* name_head(const Call& call) { return call.args[3].as<bool>() && call.args[2].is_none() ? "head" : nullptr; }

const char* name_pair(const Call& call) {
  return call.args[0].tensors().size() == 2 && is_last_axis(call, call.args[1].as<int64_t>()) ? "pair" : nullptr;
}

constexpr Kept kKept[] = {
    {"mul", true},
    {"square", true},
    {"_matmul", true},
    {"_linear", true, name_head},
    {"_sum", true, [](const Call& call) { return folds_rows(call) ? "sum" : nullptr; }},
    {"_slice", true, name_half},
    {"_split", true,
     [](const Call& call) { return call.args[2].as<IntList>().size() == 2 ? name_half(call) : nullptr; }},
    {"add", false},
    {"sub", false},
    {"div", false},
    {"neg", false},
    {"sqrt", false},
    {"rsqrt", false},
    {"_where", false},
    {"_view", false},
    {"_cross_entropy", false},
    {"_softmax", false, [](const Call& call) { return call.args[1].as<bool>() ? nullptr : "softmax"; }},
    {"_sum_of_squares", false, [](const Call& call) { return folds_rows(call) ? "sum_of_squares" : nullptr; }},
    {"_cat", false, name_pair},
    {"_to_copy", false, name_conversion},
    {"copy", false, name_copy},
};

/// Whether the call multiplies two different activations. That is common, and no spelling begins so.
bool is_gate(const Call& call) {
  if (!call.op.is_pointwise || call.args.size() != 2) return false;
  const Tensor &a = call.input(0), &b = call.input(1);
  return a.requires_grad() && b.requires_grad() && !a.is_same(b) && a.dim() == b.dim();
}

const Kept* how_kept(const Op& op) {
  static const auto table = [] {
    std::unordered_map<const Op*, const Kept*> found;
    for (const Op* each : Op::all()) {
      const Kept* kept = std::ranges::find(kKept, each->name, &Kept::op);
      // The overload of `add` that has a coefficient is no plain sum.
      if (kept != std::end(kKept) && !each->is_composite() && !each->params().back().keyword_only)
        found.emplace(each, kept);
    }
    return found;
  }();
  const auto found = table.find(&op);
  return found != table.end() ? found->second : nullptr;
}

}  // namespace

// A leaf gets its node only when it is first used, so it is known by itself.
Sighting::Sighting(const Tensor& tensor)
    : tensor_(tensor),
      storage_(tensor.impl()->storage.get()),
      history_(!tensor.requires_grad()  ? nullptr
               : tensor.impl()->is_leaf ? static_cast<const void*>(tensor.impl())
                                        : tensor.impl()->history.node.get()),
      writes_(tensor.impl()->storage->writes()) {}

std::optional<RecentCalls::Entry> RecentCalls::begin(const Call& call) {
  const Kept* kept = how_kept(call.op);
  const auto is_unusual = [](size_t, const Tensor& t) { return t.impl()->wrapper || t.device() != Device::cpu; };
  const bool can_start = kept != nullptr && kept->can_start && !is_gate(call);
  if (kept == nullptr || (calls_left_ == 0 && !can_start) || any_tensor(call.args, is_unusual)) return std::nullopt;
  const char* name = kept->naming != nullptr ? kept->naming(call) : call.op.public_name().data();
  if (name == nullptr) return std::nullopt;
  calls_left_ = can_start ? kLongestRest : calls_left_ - 1;
  std::optional<Entry> entry(std::in_place, name, is_grad_enabled());
  for_each_tensor(call.args, [&](size_t, const Tensor& tensor) {
    entry->operands.emplace_back(tensor);
    const detail::Storage& storage = *tensor.impl()->storage;
    if (!storage.capture().is_lazy && !tensor.requires_grad()) entry->data_bytes += storage.bytes();
  });
  return entry;
}

int32_t RecentCalls::add(Entry entry, TensorList results) {
  for (const Tensor& result : results) entry.results.emplace_back(result);
  data_bytes_ += entry.data_bytes;
  while (count_ - first_ >= (data_bytes_ > kMostDataBytes ? kLeastCalls : kMostCalls)) {
    // Freeing a tensor can run the host's code, so the entry is taken out first.
    const Entry forgotten = std::move(entries_[first_++ % kMostCalls]);
    data_bytes_ -= forgotten.data_bytes;
  }
  if (count_ < kMostCalls) {
    entries_.push_back(std::move(entry));
  } else {
    entries_[count_ % kMostCalls] = std::move(entry);
  }
  return count_++;
}

void RecentCalls::update_latest() {
  Sighting& result = entries_[(count_ - 1) % kMostCalls].results[0];
  result = Sighting(result.tensor());
}

void RecentCalls::clear() {
  first_ = count_ = calls_left_ = 0;
  data_bytes_ = 0;
  const SmallVector<Entry, kMostCalls> forgotten = std::move(entries_);
}

const Sighting& RecentCalls::sighting(int32_t operand) const {
  const int32_t call = operand / kOperandsPerCall;
  return operand == result_of(call) ? entry(call).results[0] : entry(call).operands[operand % kOperandsPerCall];
}

int32_t RecentCalls::maker(int32_t operand) const {
  const int32_t user = operand / kOperandsPerCall;
  if (operand == result_of(user)) return user;
  const Sighting* wanted = &sighting(operand);
  for (int32_t call = user - 1; call >= first_; --call) {
    const Entry& made = entry(call);
    if (std::ranges::find(made.results, *wanted) == made.results.end()) continue;
    if (made.grad_enabled != is_grad_enabled()) break;
    if (!made.name.empty()) return call;
    wanted = &made.operands.back();
  }
  return -1;
}

SmallVector<int32_t, 4> RecentCalls::operands(int32_t call) const {
  SmallVector<int32_t, 4> found;
  for (int32_t i = 0; i < std::ssize(entry(call).operands); ++i) found.push_back(call * kOperandsPerCall + i);
  return found;
}

}  // namespace pullback::idioms
