#include "pullback/io/text.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <nlohmann/json.hpp>
#include <utility>

#include "pullback/base/error.h"
#include "pullback/base/function_ref.h"

namespace pullback::io {
namespace {

using namespace std::string_view_literals;

/// iconv's name for a string of wchar_t, each of which is one code point on Linux.
constexpr const char* kWideEncoding = "WCHAR_T";

struct ByteOrderMark {
  std::string_view bytes;
  std::string_view encoding;
};

/// UTF-32LE comes before UTF-16LE, because its mark starts with the mark of that.
constexpr auto kByteOrderMarks = std::to_array<ByteOrderMark>(
    {{"\xEF\xBB\xBF", "UTF-8"},
     {"\xFF\xFE\0\0"sv, "UTF-32LE"},
     {"\0\0\xFE\xFF"sv, "UTF-32BE"},
     {"\xFF\xFE", "UTF-16LE"},
     {"\xFE\xFF", "UTF-16BE"}});

const ByteOrderMark* find_mark(std::string_view bytes) {
  const auto* mark = std::ranges::find_if(kByteOrderMarks, [&](auto& each) { return bytes.starts_with(each.bytes); });
  return mark == kByteOrderMarks.end() ? nullptr : mark;
}

using Converter = std::unique_ptr<void, int (*)(iconv_t)>;

/// Returns null if iconv does not know one of the encodings.
Converter open_converter(const char* from, const char* to) {
  iconv_t descriptor = ::iconv_open(to, from);
  return {reinterpret_cast<intptr_t>(descriptor) == -1 ? nullptr : descriptor, ::iconv_close};
}

enum class Conversion : uint8_t { complete, invalid_input, unfinished_character };

/// Hands the converted text to `take` in blocks, and leaves in `input` the part that could not be converted.
template <class Char>
Conversion convert(const char* from, const char* to, std::string_view& input,
                   FunctionRef<void(std::basic_string_view<Char>)> take) {
  const Converter converter = open_converter(from, to);
  check<ValueError>(converter != nullptr, "'{}' is not an encoding that this system knows; see `iconv --list`", from);
  std::array<Char, 8192> block;
  while (true) {
    // A last call without input collects the character that some decoders keep in case an accent follows it.
    const bool is_last_call = input.empty();
    char* in = const_cast<char*>(input.data());
    char* out = reinterpret_cast<char*>(block.data());
    size_t in_left = input.size(), out_left = sizeof(block);
    const size_t result = ::iconv(converter.get(), is_last_call ? nullptr : &in, &in_left, &out, &out_left);
    const int error = result == SIZE_MAX ? errno : 0;
    input.remove_prefix(input.size() - in_left);
    take({block.data(), block.size() - out_left / sizeof(Char)});
    if (error == EINVAL) return Conversion::unfinished_character;
    if (error != 0 && error != E2BIG) return Conversion::invalid_input;
    if (is_last_call) return Conversion::complete;
  }
}

/// iconv lets numbers through that Unicode has no place for.
bool is_scalar_value(uint32_t code_point) {
  return code_point < 0xD800 || (code_point > 0xDFFF && code_point <= 0x10FFFF);
}

/// iconv can only stop at bad bytes or drop them, whereas the JSON library replaces them as Unicode recommends.
std::string with_replacement_characters(std::string_view bytes) {
  using Json = nlohmann::json;
  return Json::parse(Json(bytes).dump(-1, ' ', false, Json::error_handler_t::replace)).get<std::string>();
}

/// The number of bytes at the end of `bytes` that begin a character of UTF-8 and do not finish it.
size_t unfinished_length(std::string_view bytes) {
  for (size_t length = 1; length <= std::min<size_t>(3, bytes.size()); ++length) {
    std::string_view tail = bytes.substr(bytes.size() - length);
    if (convert<wchar_t>("UTF-8", kWideEncoding, tail, [](std::wstring_view) {}) == Conversion::unfinished_character)
      return tail.size();
  }
  return 0;
}

}  // namespace

bool is_known_encoding(const std::string& name) {
  // iconv drops spaces and most other characters from a name, and takes an empty rest for the encoding of the locale.
  return !name.empty() && std::isalnum(static_cast<unsigned char>(name[0])) != 0 &&
         open_converter(name.c_str(), kWideEncoding) != nullptr;
}

std::optional<std::string_view> marked_encoding(std::string_view bytes) {
  const ByteOrderMark* mark = find_mark(bytes);
  return mark != nullptr ? std::optional(mark->encoding) : std::nullopt;
}

std::string decode_text(std::string_view bytes, std::string_view name, const std::string& encoding) {
  const ByteOrderMark* mark = find_mark(bytes);
  const std::string source = mark != nullptr ? std::string(mark->encoding) : encoding;
  if (mark != nullptr) bytes.remove_prefix(mark->bytes.size());

  int64_t line = 1, column = 1;
  const auto refuse = [&](std::string_view cause) {
    fail<ValueError>("{} is not {} text: at line {}, column {}, {}", name, source, line, column, cause);
  };
  std::string text;
  text.reserve(bytes.size());
  bool follows_return = false;
  const auto append = [&](std::wstring_view block) {
    std::wstring kept;
    for (const wchar_t character : block) {
      if (character == 0) refuse("it holds a NUL, as binary files and UTF-16 without a byte-order mark do");
      if (!is_scalar_value(character))
        refuse(fmt::format("it holds U+{:X}, which is not a character", static_cast<uint32_t>(character)));
      if (std::exchange(follows_return, character == '\r') && character == '\n') continue;
      const bool ends_line = character == '\r' || character == '\n';
      kept += ends_line ? L'\n' : character;
      line += ends_line ? 1 : 0;
      column = ends_line ? 1 : column + 1;
    }
    text += to_utf8(kept);
  };
  const Conversion outcome = convert<wchar_t>(source.c_str(), kWideEncoding, bytes, append);
  if (outcome == Conversion::unfinished_character) refuse("it ends in the middle of a character");
  if (outcome == Conversion::invalid_input)
    refuse(fmt::format("the byte {:#04x} starts no valid character", static_cast<uint8_t>(bytes[0])));
  return text;
}

std::string to_utf8(std::wstring_view characters) {
  std::string_view bytes(reinterpret_cast<const char*>(characters.data()), characters.size() * sizeof(wchar_t));
  std::string text;
  const Conversion outcome =
      convert<char>(kWideEncoding, "UTF-8", bytes, [&](std::string_view block) { text += block; });
  check<ValueError>(outcome == Conversion::complete, "to_utf8: the string holds a number that is not a character");
  return text;
}

bool is_utf8(std::string_view bytes) { return with_replacement_characters(bytes) == bytes; }

std::string printable(std::string_view bytes) {
  const std::string valid = with_replacement_characters(bytes);
  std::string_view input = valid;
  std::wstring characters;
  convert<wchar_t>("UTF-8", kWideEncoding, input, [&](std::wstring_view block) { characters += block; });
  const auto is_unsafe = [](wchar_t c) {
    const bool is_control = c < 0x20 || (c >= 0x7F && c < 0xA0);
    return (is_control && c != '\t' && c != '\n') || c == 0xFFFE || c == 0xFFFF;
  };
  std::ranges::replace_if(characters, is_unsafe, L'\uFFFD');
  return to_utf8(characters);
}

std::string Utf8Stream::feed(std::string_view bytes) {
  pending_ += bytes;
  const size_t finished = pending_.size() - unfinished_length(pending_);
  std::string text = with_replacement_characters(std::string_view(pending_).substr(0, finished));
  pending_.erase(0, finished);
  return text;
}

std::string Utf8Stream::finish() { return with_replacement_characters(std::exchange(pending_, {})); }

}  // namespace pullback::io
