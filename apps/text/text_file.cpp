#include "apps/text/text_file.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "apps/text/utf8.h"
#include "pullback/base/error.h"
#include "pullback/io/descriptions.h"
#include "pullback/io/file.h"

namespace pullback::apps {
namespace {

using namespace std::string_view_literals;

/// UTF-16 or UTF-32 in one byte order.
struct WideEncoding {
  std::string_view mark;
  bool big_endian;

  size_t unit_size() const { return mark.size(); }

  char32_t unit(std::string_view bytes, size_t at) const {
    char32_t value = 0;
    for (size_t i = 0; i < unit_size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(bytes[at + (big_endian ? i : unit_size() - 1 - i)]);
    }
    return value;
  }
};

constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
constexpr WideEncoding kUtf16Little{"\xFF\xFE", false};
constexpr WideEncoding kUtf16Big{"\xFE\xFF", true};
/// UTF-32 comes first because its little-endian mark starts with that of UTF-16.
constexpr std::array kWideEncodings = {
    WideEncoding{"\xFF\xFE\0\0"sv, false}, WideEncoding{"\0\0\xFE\xFF"sv, true}, kUtf16Little, kUtf16Big};

int64_t line_at(std::string_view text, size_t offset) { return 1 + std::ranges::count(text.substr(0, offset), '\n'); }

/// Recognises UTF-16 without a mark by its ASCII characters, which text in any script has a few of.
std::optional<WideEncoding> guess_utf16(std::string_view bytes) {
  if (bytes.find('\0') == std::string_view::npos) return std::nullopt;
  // UTF-16 passes for UTF-8 only in alphabets whose high bytes are control codes. This is UTF-8 with stray zeros.
  const size_t control_codes = std::ranges::count_if(bytes, [](uint8_t byte) { return byte < 0x20; });
  if (3 * control_codes < bytes.size() && is_utf8(bytes)) return std::nullopt;

  // White space decides first, since common ideographs such as U+4E00 are ASCII letters in the other byte order.
  const auto evidence = [&](const WideEncoding& encoding) {
    std::pair<size_t, size_t> blanks_and_ascii;
    for (size_t at = 0; at + 2 <= bytes.size(); at += 2) {
      const char32_t unit = encoding.unit(bytes, at);
      if (unit == 0) return std::pair<size_t, size_t>();
      blanks_and_ascii.first += unit == ' ' || unit == '\n' || unit == '\r';
      blanks_and_ascii.second += unit < 0x80;
    }
    return blanks_and_ascii;
  };
  const auto little = evidence(kUtf16Little);
  const auto big = evidence(kUtf16Big);
  // One random unit in 512 is ASCII; ask for one in 128.
  if (256 * std::max(little, big).second < bytes.size()) return std::nullopt;
  return big > little ? kUtf16Big : kUtf16Little;
}

std::optional<WideEncoding> wide_encoding_of(std::string_view bytes) {
  for (const WideEncoding& encoding : kWideEncodings) {
    if (bytes.starts_with(encoding.mark)) return encoding;
  }
  return bytes.starts_with(kUtf8Mark) ? std::nullopt : guess_utf16(bytes);
}

std::string wide_to_utf8(std::string_view bytes, const WideEncoding& encoding, std::string_view name) {
  const size_t step = encoding.unit_size();
  check<ValueError>(
      bytes.size() % step == 0, "{} looks like UTF-{} but ends in the middle of a character", name, 8 * step);
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += step) {
    char32_t code_point = encoding.unit(bytes, at);
    const char32_t next = step == 2 && at + step < bytes.size() ? encoding.unit(bytes, at + step) : 0;
    if (code_point >> 10 == 0xD800 >> 10 && next >> 10 == 0xDC00 >> 10) {
      code_point = 0x10000 + ((code_point & 0x3FF) << 10 | (next & 0x3FF));
      at += step;
    }
    if (code_point > 0x10FFFF || (code_point >= 0xD800 && code_point < 0xE000)) {
      fail<ValueError>("{} looks like UTF-{} but line {} holds {:#x}, which is not a character", name, 8 * step,
                       line_at(text, text.size()), uint32_t{code_point});
    }
    append_utf8(text, code_point);
  }
  return text;
}

void unify_line_endings(std::string& text) {
  size_t kept = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\r' && text[i + 1] == '\n') continue;
    text[kept++] = text[i] == '\r' ? '\n' : text[i];
  }
  text.resize(kept);
}

}  // namespace

std::string decode_text(std::string bytes, std::string_view name) {
  const auto wide = wide_encoding_of(bytes);
  std::string text = wide ? wide_to_utf8(bytes, *wide, name) : std::move(bytes);
  if (text.starts_with(kUtf8Mark)) text.erase(0, kUtf8Mark.size());
  unify_line_endings(text);

  if (const size_t zero = text.find('\0'); zero != std::string::npos) {
    fail<ValueError>("{} is not plain text: line {} holds a zero byte", name, line_at(text, zero));
  }
  if (const size_t valid = valid_utf8_length(text); valid < text.size()) {
    fail<ValueError>("{} is not UTF-8: line {} holds the byte {:#x}; convert it, as with iconv -f cp1252 -t utf-8",
                     name, line_at(text, valid), static_cast<uint8_t>(text[valid]));
  }
  return text;
}

std::string read_text(const std::filesystem::path& path) { return decode_text(io::read_file(path), path.native()); }

std::string read_description_text(const std::filesystem::path& path) {
  return decode_text(io::read_file(path, io::kMostDescriptionBytes), path.native());
}

}  // namespace pullback::apps
