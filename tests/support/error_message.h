// Checks on what an exception says.
#pragma once

#include <gtest/gtest.h>

#include <string_view>

namespace pullback {

/// Whether `call()` throws an `E` whose message contains `part`.
template <class E, class Call>
testing::AssertionResult throws_with(std::string_view part, const Call& call) {
  try {
    call();
  } catch (const E& error) {
    if (std::string_view(error.what()).find(part) != std::string_view::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the message was: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace pullback
