#include "pullback/core/dispatch/layers.h"
#include "pullback/core/dispatch/recorder.h"
#include "pullback/core/host.h"
#include "pullback/core/op/kernel_support.h"
#include "pullback/core/pager.h"
#include "pullback/sym/shape_math.h"

namespace pullback::detail {
namespace {

// Kernels over at least this many elements release the host's lock. A smaller kernel ends before another thread could
// make use of the time.
constexpr int64_t kLongWorkElements = 1 << 15;

/// A zero-dimensional CPU tensor goes with tensors on any device.
Device common_device(const Call& call) {
  if (!any_tensor(call.args, [](size_t, const Tensor& t) { return t.device() == Device::meta; })) return Device::cpu;
  check(!any_tensor(call.args, [](size_t, const Tensor& t) { return t.device() == Device::cpu && t.dim() > 0; }),
        "{}: expected all tensors to be on the same device, but found meta and cpu", call.op.public_name());
  return Device::meta;
}

void run_kernel(const Call& call, TensorList results) {
  const auto is_large = [](const Tensor& tensor) { return tensor.defined() && tensor.numel() >= kLongWorkElements; };
  bool is_long = false;
  for (const Tensor& result : results) is_long |= is_large(result);
  for (const Arg& arg : call.args) {
    for (const Tensor& tensor : arg.tensors()) is_long |= is_large(tensor);
  }
  if (is_long) {
    host.run_unlocked([&] { call.op.kernel(call, results); });
  } else {
    call.op.kernel(call, results);
  }
}

Tensors evaluate_view(const Call& call) {
  Tensors views;
  for (Geometry& geometry : call.op.view_rule(call.args)) {
    views.push_back(plain_view(call.input(0), std::move(geometry)));
  }
  if (call.op.view_dtype != nullptr) views[0].impl()->dtype = call.op.view_dtype(views[0].dtype());
  return views;
}

/// Whether writing `target` could change an element of `input` before the kernel has read it.
bool is_hazard(const Call& call, size_t position, const Tensor& input) {
  const Tensor& target = call.input(0);
  if (position == 0 || input.device() != Device::cpu) return false;
  const Storage& read = *input.impl()->storage;
  const Storage& written = *target.impl()->storage;
  if (read.data() >= written.data() + written.bytes() || written.data() >= read.data() + read.bytes()) return false;
  const auto* first = static_cast<const std::byte*>(input.data_ptr());
  const auto* target_first = static_cast<const std::byte*>(target.data_ptr());
  const auto bytes = [](const Tensor& t) {
    return memory_span(t.shape(), t.geometry().strides).value() * item_size(t.dtype());
  };
  if (first >= target_first + bytes(target) || target_first >= first + bytes(input)) return false;
  const bool same_elements =
      first == target_first && input.sizes() == target.sizes() && input.strides() == target.strides();
  return !(same_elements && call.op.is_pointwise);
}

bool repeats_elements(const Tensor& tensor) {
  if (tensor.is_contiguous()) return false;
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
    if (tensor.geometry().strides[axis] == 0 && tensor.shape(axis) > 1) return true;
  }
  return false;
}

/// Returns the device on which the write happens.
Device check_in_place(const Call& call, const TensorMeta& meta) {
  const Tensor& target = call.input(0);
  const std::string_view name = call.op.public_name();
  check(target.shape() == meta.shape, "{}_: output with shape {} doesn't match the broadcast shape {}", name,
        target.shape(), meta.shape);
  check(can_cast(meta.dtype, target.dtype()), "{}_: result type {} can't be cast to the desired output type {}", name,
        meta.dtype, target.dtype());
  check(!repeats_elements(target),
        "{}_: more than one element of the written-to tensor refers to a single memory location; clone() it first",
        name);
  const Device device = meta.device ? *meta.device : common_device(call);
  check(device == target.device(), "{}_: cannot write a result on device {} to a tensor on {}", name, device,
        target.device());
  return device;
}

Tensors compute(const Call& call, TensorMetas& metas, Device device) {
  for (size_t i = 0; (call.in_place || call.op.writes_arguments()) && i < call.args.size(); ++i) {
    if (!is_written(call, i)) continue;
    for (const Tensor& target : call.args[i].tensors()) prepare_write(*target.impl()->storage);
  }
  if (call.in_place) {
    if (device == Device::cpu) run_kernel_in_place(call);
    return {call.input(0)};
  }
  Tensors results;
  for (TensorMeta& meta : metas) {
    Tensor& result = results.emplace_back();
    if (meta.omitted) continue;
    result = allocate_tensor(std::move(meta.shape), std::move(meta.strides), meta.dtype, device);
    result.impl()->is_number = meta.is_number;
  }
  if (device == Device::cpu) run_kernel(call, results);
  return results;
}

/// The pager of the first argument whose elements the op uses and whose storage is evicted, or null.
[[gnu::noinline]] Pager* pager_needed_by(const Call& call) {
  for (size_t i = call.op.first_is_prototype && !call.in_place ? 1 : 0; i < call.args.size(); ++i) {
    for (const Tensor& tensor : call.args[i].tensors()) {
      if (tensor.impl()->storage->is_evicted()) return &tensor.impl()->storage->pager();
    }
  }
  return nullptr;
}

[[gnu::noinline]] Tensors evaluate_resident(const Call& call, Pager& pager) {
  SmallVector<Storage*, 4> written;
  for (size_t i = 0; i < call.args.size(); ++i) {
    if (!is_written(call, i)) continue;
    for (const Tensor& tensor : call.args[i].tensors()) {
      if (tensor.impl()->storage->is_evicted()) written.push_back(tensor.impl()->storage.get());
    }
  }
  Tensors results;
  pager.run_resident([&] {
    results = evaluate(call);
    // Autograd bumps the version only after this call returns, but the pager must see the write before it evicts the
    // storage again.
    for (Storage* storage : written) storage->bump_version();
  });
  return results;
}

}  // namespace

void run_kernel_in_place(const Call& call) {
  const Tensor& target = call.input(0);
  if (!any_tensor(call.args, [&](size_t i, const Tensor& t) { return is_hazard(call, i, t); })) {
    run_kernel(call, target);
    return;
  }
  const MappedArgs args(
      call.args, [&](size_t i, const Tensor& t) { return is_hazard(call, i, t) ? packed_copy(t, t.dtype()) : t; });
  run_kernel(call.with(args), target);
}

Tensors evaluate(const Call& call) {
  if (call.op.is_view()) return evaluate_view(call);
  if (Storage::any_is_evicted()) [[unlikely]] {
    if (Pager* pager = pager_needed_by(call)) return evaluate_resident(call, *pager);
  }
  TensorMetas metas = call.op.shape_rule(call);
  const Device device =
      call.in_place ? check_in_place(call, metas[0])
      : !metas.empty() && metas[0].device
          ? *metas[0].device
          : common_device(call);
  Recorder*& recorder = thread_state.recorder;
  if (recorder == nullptr || device != Device::cpu) return compute(call, metas, device);
  if (std::optional<Tensors> lazy_results = recorder->defer(call, metas)) return std::move(*lazy_results);
  const Scoped at_once(recorder, nullptr);
  return compute(call, metas, device);
}

}  // namespace pullback::detail
