#include "pullback/distributed/parallel/parameter_list.h"

#include <unordered_map>

namespace pullback::distributed::detail {

void check_parameter_list(TensorList parameters, std::string_view user) {
  std::unordered_map<const void*, size_t> places;
  for (size_t i = 0; i < parameters.size(); ++i) {
    check<ValueError>(
        parameters[i].defined() && parameters[i].is_leaf(), "{}: parameter {} is not a leaf tensor", user, i);
    const size_t first = places.try_emplace(parameters[i].impl(), i).first->second;
    check<ValueError>(
        first == i, "{}: parameters {} and {} are the same tensor; list a shared one once", user, first, i);
  }
}

}  // namespace pullback::distributed::detail
