// Making sure that a rank of an earlier attempt is gone.
#pragma once

#include <string>

namespace pullback::supervisor {

/// Holds `name` on this machine until this process ends. If another supervisor of this user holds it, that one is
/// killed first, with its process group. Returns false if the name cannot be had.
bool replace_predecessor(const std::string& name);

}  // namespace pullback::supervisor
