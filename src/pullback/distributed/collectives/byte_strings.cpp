#include "pullback/distributed/collectives/byte_strings.h"

#include "pullback/compiler/capture/outside_capture.h"
#include "pullback/core/op/kernel_support.h"
#include "pullback/distributed/collectives/operations.h"

namespace pullback::distributed {
namespace {

Tensor host_tensor(int64_t count, DType dtype) {
  return pullback::detail::allocate_tensor({count}, {}, dtype, Device::cpu);
}

/// Runs the collective twice: on the lengths of the strings, and then on their bytes. `sent` is what this rank has to
/// send, and the result has `expected` strings.
std::vector<std::string> transmit(Collective call, std::string_view name, ListRef<std::string_view> sent,
                                  int expected) {
  check<ValueError>(call.group.is_member(), "{}: this rank is not part of the group", name);
  check<ValueError>(call.root >= 0 && call.root < call.group.size(), "{}: {} is not a rank of a group of {}", name,
                    call.root, call.group.size());
  Collective lengths = call;
  for (const std::string_view text : sent) {
    *lengths.inputs.emplace_back(host_tensor(1, DType::int64)).data<int64_t>() = std::ssize(text);
    std::ranges::copy(text, call.inputs.emplace_back(host_tensor(std::ssize(text), DType::uint8)).data<uint8_t>());
  }
  for (int i = 0; i < expected; ++i) lengths.outputs.push_back(host_tensor(1, DType::int64));
  const bool is_broadcaster = call.kind == Collective::broadcast && !sent.empty();
  if (is_broadcaster) lengths.outputs = std::exchange(lengths.inputs, {});
  wait(detail::start_operation(lengths, name));
  for (const Tensor& length : lengths.outputs)
    call.outputs.push_back(host_tensor(*length.data<int64_t>(), DType::uint8));
  if (is_broadcaster) call.outputs = std::exchange(call.inputs, {});
  wait(detail::start_operation(call, name));
  std::vector<std::string> texts;
  for (const Tensor& text : call.outputs) texts.emplace_back(static_cast<const char*>(text.data_ptr()), text.numel());
  return texts;
}

std::vector<std::string> transmit_now(const Collective& call, std::string_view name, ListRef<std::string_view> sent,
                                      int expected) {
  std::vector<std::string> texts;
  compiler::outside_capture("objects are exchanged", [&] { texts = transmit(call, name, sent, expected); });
  return texts;
}

}  // namespace

std::vector<std::string> detail::exchange_bytes(std::string_view mine, Group group, std::string_view name) {
  return transmit({Collective::all_gather, group}, name, {mine}, group.size());
}

std::vector<std::string> all_gather_bytes(std::string_view mine, Group group) {
  return transmit_now({Collective::all_gather, group}, "all_gather_object", {mine}, group.size());
}

std::vector<std::string> gather_bytes(std::string_view mine, int root, Group group) {
  return transmit_now({.kind = Collective::gather, .group = group, .root = root}, "gather_object", {mine},
                      group.rank() == root ? group.size() : 0);
}

std::string broadcast_bytes(std::string_view roots, int root, Group group) {
  const std::vector<std::string_view> sent(group.rank() == root ? 1 : 0, roots);
  return std::move(
      transmit_now({.kind = Collective::broadcast, .group = group, .root = root}, "broadcast_object", sent, 1)[0]);
}

std::string scatter_bytes(const std::vector<std::string>& roots, int root, Group group) {
  const bool is_root = group.rank() == root;
  check<ValueError>(
      !is_root || std::ssize(roots) == group.size(),
      "scatter_object: the source needs one object for each of the {} ranks, got {}", group.size(), roots.size());
  const std::vector<std::string_view> sent(roots.begin(), is_root ? roots.end() : roots.begin());
  return std::move(
      transmit_now({.kind = Collective::scatter, .group = group, .root = root}, "scatter_object", sent, 1)[0]);
}

}  // namespace pullback::distributed
