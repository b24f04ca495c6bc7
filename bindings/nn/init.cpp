// The formulas that initialise weights.
#include "pullback/nn/init.h"
#include "bindings/casters.h"

namespace pullback::python {

void bind_init(nb::module_& parent) {
  using namespace nn::init::detail;
  nb::module_ module = parent.def_submodule("_init");
  module.def("fans_of", [](const std::vector<int64_t>& sizes) {
    const std::vector<SymInt> shape(sizes.begin(), sizes.end());
    const Fans fans = fans_of(shape);
    return std::pair(fans.in, fans.out);
  });
  module.def(
      "xavier_deviation", [](int64_t in, int64_t out, double gain) { return xavier_deviation({in, out}, gain); });
  module.def("kaiming_deviation", kaiming_deviation);
  module.def("uniform_bound", uniform_bound);
}

}  // namespace pullback::python
