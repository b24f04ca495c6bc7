#include "pullback/io/text.h"

#include <gtest/gtest.h>

#include "pullback/base/error.h"
#include "pullback/io/svg.h"
#include "support/error_message.h"
#include "support/fuzz.h"

namespace pullback::io {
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

TEST(DecodeText, ReadsTheNamedEncodingUnlessAMarkOverridesIt) {
  EXPECT_EQ(decode_text("\x93\xE9\x80\x94", "f", "windows-1252"), "“é€”");
  EXPECT_EQ(decode_text("\x93\xFA\x96\x7B", "f", "Shift_JIS"), "日本");
  EXPECT_EQ(decode_text(serialised(u"Привет мир", true), "f", "utf-16be"), "Привет мир");
  EXPECT_EQ(decode_text("\uFEFFé", "f", "windows-1252"), "é");
  EXPECT_TRUE(throws_with<ValueError>("'klingon' is not an encoding", [] { decode_text("a", "f", "klingon"); }));
}

TEST(DecodeText, KeepsALastLetterThatAnAccentCouldHaveFollowed) {
  EXPECT_EQ(decode_text("ba", "f", "windows-1258"), "ba");
}

TEST(DecodeText, ReadsALongTextWhole) {
  std::string windows, clean;
  for (int line = 0; line < 30'000; ++line) {
    windows += "é\r\n";
    clean += "é\n";
  }
  EXPECT_EQ(decode_text(windows, "f"), clean);
}

TEST(DecodeText, NamesThePlaceOfWhatIsNotText) {
  const auto refuses = [](const std::string& bytes, std::string_view message) {
    return throws_with<ValueError>(message, [&] { decode_text(bytes, "f"); });
  };
  EXPECT_TRUE(refuses("ok\r\nçaf\xE9\n", "f is not UTF-8 text: at line 2, column 4, the byte 0xe9 starts no valid"));
  EXPECT_TRUE(refuses("one\ntwo\0 three"s, "line 2, column 4, it holds a NUL"));
  EXPECT_TRUE(refuses(serialised(u"plain", false), "line 1, column 2, it holds a NUL"));
  EXPECT_TRUE(refuses("\xFF\xFE\n\0\0\xD8\n\0"s, "f is not UTF-16LE text: at line 2, column 1"));
  EXPECT_TRUE(refuses("\xFF\xFE\n\0x"s, "ends in the middle of a character"));
}

TEST(Fuzz, TextEncodings) {
  for (const std::string& sample :
       {"\xEF\xBB\xBFZo\xC3\xAB\r\n"s, "\xFF\xFEZ\0=\xD8P\xDF\r\0\n\0"s, "\xFF\xFE\0\0Z\0\0\0P\xF3\1\0"s}) {
    test::fuzz(sample, [](const std::string& bytes) { EXPECT_TRUE(is_utf8(decode_text(bytes, "text"))); });
  }
}

TEST(Utf8, RefusesOverlongFormsSurrogatesAndValuesOutOfRange) {
  EXPECT_TRUE(is_utf8("\u0080\u07FF\u0800\uD7FF\uE000\U00010000\U0010FFFF"));
  for (const char* bytes :
       {"\xC0\x80", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF0\x8F\xBF\xBF", "\xF4\x90\x80\x80", "\x80"}) {
    EXPECT_FALSE(is_utf8(bytes));
    EXPECT_TRUE(throws_with<ValueError>("line 1, column 3", [&] { decode_text("ab"s + bytes, "f"); }));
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

TEST(Printable, HoldsNoControlCodes) {
  EXPECT_EQ(printable("a\t\x1B[2J\u009Bé\xFF\0\n"s), "a\t\uFFFD[2J\uFFFDé\uFFFD\uFFFD\n");
}

TEST(SvgPicture, KeepsTextAndAttributesFromBecomingMarkup) {
  SvgPicture picture(10, 10, "</title>", {});
  picture.add_text(1.26, 2, "<b>&\xFF", {{"fill", "' onload='"}});
  const std::string svg = picture.document();
  EXPECT_NE(svg.find("<title>&lt;/title&gt;</title>"), std::string::npos);
  EXPECT_NE(svg.find("<text x='1.3' y='2' fill='&apos; onload=&apos;'>&lt;b&gt;&amp;\uFFFD</text>"), std::string::npos);
}

TEST(AxisTicks, AreRoundNumbersWithinTheRange) {
  EXPECT_EQ(axis_ticks(-30, 110, 21), (std::vector<double>{0, 50, 100}));
}

}  // namespace
}  // namespace pullback::io
