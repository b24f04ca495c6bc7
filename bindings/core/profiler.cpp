// The mode with which `profiler` times each op.
#include <chrono>

#include "bindings/casters.h"
#include "bindings/core/modes.h"

namespace pullback::python {
namespace {

/// The clock of Python's `time.monotonic_ns`.
int64_t nanoseconds_now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

class OpTimer final : public Mode {
 public:
  explicit OpTimer(bool with_shapes) : with_shapes_(with_shapes) {}

  Tensors dispatch(const Call& call) override {
    Record record{.op = &call.op, .in_place = call.in_place};
    if (with_shapes_) {
      for_each_tensor(call.args, [&](size_t, const Tensor& tensor) {
        if (tensor.defined()) record.shapes.emplace_back(tensor.sizes().begin(), tensor.sizes().end());
      });
    }
    record.start = nanoseconds_now();
    Tensors results = pullback::detail::dispatch_below_autograd(call);
    record.end = nanoseconds_now();
    if (!call.in_place && !call.op.is_view()) {
      for (const Tensor& result : results) record.bytes += result.defined() ? result.impl()->storage->bytes() : 0;
    }
    record.live_bytes = allocated_bytes();
    records_.push_back(std::move(record));
    return results;
  }

  /// (name, start, end, new bytes, live bytes, shapes) for each op.
  nb::list exit() {
    leave_mode(*this);
    nb::list list;
    for (const Record& r : std::exchange(records_, {})) {
      const std::string name = std::string(r.op->public_name()) + (r.in_place ? "_" : "");
      list.append(nb::make_tuple(name, r.start, r.end, r.bytes, r.live_bytes, r.shapes));
    }
    return list;
  }

 private:
  struct Record {
    const Op* op;
    bool in_place;
    int64_t start = 0, end = 0;
    size_t bytes = 0, live_bytes = 0;
    std::vector<std::vector<int64_t>> shapes = {};
  };

  bool with_shapes_;
  std::vector<Record> records_;
};

}  // namespace

void bind_profiler(nb::module_& module) {
  nb::class_<OpTimer>(module, "_OpTimer")
      .def(nb::init<bool>())
      .def("enter", enter_mode<OpTimer>)
      .def("exit", &OpTimer::exit);
}

}  // namespace pullback::python
