#include "pullback/core/state_dict.h"

namespace pullback {

void check_state_fits(const StateDict& given, const StateDict& expected, std::string_view source) {
  for (const auto& [name, prototype] : expected) {
    const auto found = given.find(name);
    check<ValueError>(found != given.end() && found->second.defined(), "{}: the tensor {} is missing", source, name);
    check<ValueError>(
        found->second.shape() == prototype.shape(), "{}: the tensor {} has the shape {}, but {} is needed", source,
        name, found->second.shape(), prototype.shape());
  }
  for (const auto& [name, tensor] : given) {
    check<ValueError>(expected.contains(name), "{}: there is no place for the tensor {}", source, name);
  }
}

}  // namespace pullback
