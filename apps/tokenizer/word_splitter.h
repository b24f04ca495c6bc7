// GPT-2's rule for cutting text into the words within which bytes merge.
#pragma once

#include <string_view>

#include "pullback/pullback.h"

namespace pullback::apps {

/// Calls `visit` with consecutive words that together make up `text`, which must be valid UTF-8.
void split_words(std::string_view text, FunctionRef<void(std::string_view)> visit);

}  // namespace pullback::apps
