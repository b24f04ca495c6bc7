// L-BFGS, and the formulas of the learning-rate schedules.
#include "bindings/casters.h"
#include "pullback/optim/lbfgs.h"
#include "pullback/optim/learning_rate.h"

namespace pullback::python {
namespace {

/// The state has the names that PyTorch's optimizer stores.
void bind_lbfgs(nb::module_& module) {
  using optim::LbfgsOptions, optim::LbfgsState;
  nb::class_<LbfgsOptions>(module, "LbfgsOptions")
      .def(nb::init<double, int64_t, int64_t, double, double, int64_t, bool>());
  nb::class_<LbfgsState>(module, "LbfgsState")
      .def(nb::init<>())
      .def_rw("func_evals", &LbfgsState::evaluations)
      .def_rw("n_iter", &LbfgsState::iterations)
      .def_rw("d", &LbfgsState::direction)
      .def_rw("t", &LbfgsState::step_length)
      .def_rw("prev_flat_grad", &LbfgsState::last_gradient)
      .def_rw("prev_loss", &LbfgsState::last_loss)
      .def_rw("H_diag", &LbfgsState::hessian_scale)
      .def_rw("old_dirs", &LbfgsState::gradient_changes)
      .def_rw("old_stps", &LbfgsState::steps)
      .def_rw("ro", &LbfgsState::inverse_curvatures);
  module.def("lbfgs_update", [](const Tensors& parameters, double loss, nb::handle evaluate, LbfgsState& state,
                                const LbfgsOptions& options) {
    optim::lbfgs_update(all_defined(parameters), loss, [&] { return nb::cast<double>(evaluate()); }, state, options);
  });
}

/// Binds a schedule as a function of the epoch, which counts from 0, and of its fields.
template <class Schedule, class... Fields>
void bind_schedule(nb::module_& module, const char* name) {
  module.def(name, [](double epoch, const Fields&... fields) { return Schedule{fields...}(epoch + 1); });
}

}  // namespace

void bind_optim(nb::module_& parent) {
  using namespace optim;
  nb::module_ module = parent.def_submodule("_optim");
  bind_lbfgs(module);
  bind_schedule<StepDecay, double, double, double>(module, "step_decay");
  bind_schedule<MilestoneDecay, double, std::vector<double>, double>(module, "milestone_decay");
  bind_schedule<ExponentialDecay, double, double>(module, "exponential_decay");
  bind_schedule<LinearRamp, double, double, double>(module, "linear_ramp");
  bind_schedule<PolynomialDecay, double, double, double>(module, "polynomial_decay");
  module.def("cosine_between", cosine_between);
  nb::class_<Plateau>(module, "Plateau")
      .def(nb::init<double, double, bool, int64_t, bool, double, int64_t, int64_t>())
      .def("__call__", &Plateau::operator())
      .def_ro("best", &Plateau::best)
      .def_ro("failures", &Plateau::failures)
      .def_ro("cooldown_left", &Plateau::cooldown_left);
}

}  // namespace pullback::python
