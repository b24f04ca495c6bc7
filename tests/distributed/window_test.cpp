#include "pullback/distributed/collectives/window.h"

#include <gtest/gtest.h>

#include <string>

namespace pullback::distributed::detail {
namespace {

Stream stream_over(std::initializer_list<std::span<char>> parts) {
  Stream stream;
  for (const std::span<char> part : parts) stream.append(std::as_writable_bytes(part));
  return stream;
}

std::string text_in(const Window& window) {
  return {reinterpret_cast<char*>(window.bytes().data()), window.bytes().size()};
}

TEST(Window, JoinsRangesOfStreamsThatCrossTheirPartsOrEndEarly) {
  std::string first = "abc", second = "defg", third = "hij", fourth = "k";
  const std::vector streams{stream_over({first, {}, second}), stream_over({fourth}), stream_over({third})};
  const Window window(streams, 2, 3, true);
  window.load();
  EXPECT_EQ(text_in(window), "cdej");
  EXPECT_EQ(window.pieces().bytes, (std::vector{3, 0, 1}));
  std::ranges::fill(window.bytes(), std::byte{'-'});
  window.store();
  EXPECT_EQ(first + second + third + fourth, "ab---fghi-k");
}

TEST(Window, IsTheStreamsOwnMemoryOnlyIfThatIsAllowedAndHasNoGaps) {
  std::string text = "abcdef";
  const std::vector streams{stream_over({std::span(text).first(3)}), stream_over({std::span(text).last(3)})};
  const void* own = text.data();
  EXPECT_EQ(Window(streams, 0, 3, true).bytes().data(), own);
  EXPECT_NE(Window(streams, 0, 3, false).bytes().data(), own);
  EXPECT_NE(Window(streams, 0, 2, true).bytes().data(), own);
}

}  // namespace
}  // namespace pullback::distributed::detail
