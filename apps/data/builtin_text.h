// The text that `pullback train` uses when it is given none.
#pragma once

#include <string_view>

namespace pullback::apps {

/// The project's README and manual, which embed_text.cmake compiles into the program.
std::string_view builtin_text();

}  // namespace pullback::apps
