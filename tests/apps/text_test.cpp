#include <gtest/gtest.h>

#include "apps/text/text_file.h"
#include "apps/text/utf8.h"
#include "pullback/base/error.h"
#include "support/error_message.h"

namespace pullback::apps {
namespace {

using namespace std::string_literals;

template <class Unit>
std::string serialised(const Unit* units, bool big_endian) {
  std::string bytes;
  for (const Unit unit : std::basic_string_view(units)) {
    for (size_t i = 0; i < sizeof(Unit); ++i) {
      bytes += static_cast<char>(unit >> 8 * (big_endian ? sizeof(Unit) - 1 - i : i));
    }
  }
  return bytes;
}

TEST(DecodeText, DropsTheMarkAndUnifiesLineEndings) {
  EXPECT_EQ(decode_text("\uFEFFa\r\nb\rc\n\r\n", "f"), "a\nb\nc\n\n");
}

TEST(DecodeText, ReadsWideEncodingsInBothByteOrders) {
  for (const bool big : {false, true}) {
    EXPECT_EQ(decode_text(serialised(u"\uFEFFé 😀\r\n", big), "f"), "é 😀\n");
    EXPECT_EQ(decode_text(serialised(U"\uFEFFé 😀\r\n", big), "f"), "é 😀\n");
  }
}

TEST(DecodeText, RecognisesUtf16WithoutAMarkInAnyScript) {
  for (const bool big : {false, true}) {
    EXPECT_EQ(decode_text(serialised(u"plain", big), "f"), "plain");
    EXPECT_EQ(decode_text(serialised(u"Привет мир", big), "f"), "Привет мир");
    EXPECT_EQ(decode_text(serialised(u"一心一意，一言为定。\n", big), "f"), "一心一意，一言为定。\n");
  }
}

TEST(DecodeText, NamesTheLineOfWhatIsNotText) {
  const auto refuses = [](const std::string& bytes, std::string_view message) {
    return throws_with<ValueError>(message, [&] { decode_text(bytes, "f"); });
  };
  EXPECT_TRUE(refuses("ok\r\ncaf\xE9\n", "f is not UTF-8: line 2 holds the byte 0xe9"));
  EXPECT_TRUE(refuses("one\ntwo\0 three"s, "line 2 holds a zero byte"));
  EXPECT_TRUE(refuses("\xFF\xFE\n\0\0\xD8\n\0"s, "line 2 holds 0xd800"));
  EXPECT_TRUE(refuses("\xFF\xFE\n\0x"s, "ends in the middle of a character"));
}

TEST(Utf8, RefusesOverlongFormsSurrogatesAndValuesOutOfRange) {
  EXPECT_TRUE(is_utf8("\u0080\u07FF\u0800\uD7FF\uE000\U00010000\U0010FFFF"));
  for (const char* bytes :
       {"\xC0\x80", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF0\x8F\xBF\xBF", "\xF4\x90\x80\x80", "\x80"}) {
    EXPECT_EQ(valid_utf8_length("ab"s + bytes), 2);
  }
}

TEST(Utf8Stream, GivesTheSameTextWhereverTheBytesAreCut) {
  const std::string bytes = "a😀\xF0\x9F!\x80é\xE2\x82";
  for (size_t cut = 0; cut <= bytes.size(); ++cut) {
    Utf8Stream stream;
    std::string text = stream.feed(bytes.substr(0, cut));
    EXPECT_TRUE(is_utf8(text));
    text += stream.feed(bytes.substr(cut));
    EXPECT_EQ(text + stream.finish(), "a😀\uFFFD!\uFFFDé\uFFFD");
  }
}

}  // namespace
}  // namespace pullback::apps
