#include "apps/tokenizer/word_splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <memory>

#include "pullback/pullback.h"

namespace pullback::apps {
namespace {

using CompiledPattern = std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)>;
using MatchData = std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)>;

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

CompiledPattern compile_word_pattern() {
  // Unicode's White_Space, spelled out because PCRE2's \s also takes U+180E.
  constexpr std::string_view kSpace = R"(\t-\r\x{85}\p{Z})";
  // `tokenizers` knows Unicode 16 and PCRE2 may know only 14, so the letters and digits added between are spelled out.
  constexpr std::string_view kLetter =
      R"(\p{L}\x{1C89}-\x{1C8A}\x{A7CB}-\x{A7CD}\x{A7DA}-\x{A7DC}\x{105C0}-\x{105F3}\x{10D4A}-\x{10D65})"
      R"(\x{10D6F}-\x{10D85}\x{10EC2}-\x{10EC4}\x{1123F}-\x{11240}\x{11380}-\x{11389}\x{1138B}\x{1138E})"
      R"(\x{11390}-\x{113B5}\x{113B7}\x{113D1}\x{113D3}\x{11BC0}-\x{11BE0}\x{11F02}\x{11F04}-\x{11F10})"
      R"(\x{11F12}-\x{11F33}\x{1342F}\x{13441}-\x{13446}\x{13460}-\x{143FA}\x{16100}-\x{1611D})"
      R"(\x{16D40}-\x{16D6C}\x{18CFF}\x{1B132}\x{1B155}\x{1DF25}-\x{1DF2A}\x{1E030}-\x{1E06D})"
      R"(\x{1E4D0}-\x{1E4EB}\x{1E5D0}-\x{1E5ED}\x{1E5F0}\x{2B739}\x{2EBF0}-\x{2EE5D}\x{31350}-\x{323AF})";
  constexpr std::string_view kDigit =
      R"(\p{N}\x{10D40}-\x{10D49}\x{116D0}-\x{116E3}\x{11BF0}-\x{11BF9}\x{11F50}-\x{11F59}\x{16130}-\x{16139})"
      R"(\x{16D70}-\x{16D79}\x{1CCF0}-\x{1CCF9}\x{1D2C0}-\x{1D2D3}\x{1E4F0}-\x{1E4F9}\x{1E5F1}-\x{1E5FA})";
  const std::string source = fmt::format(
      R"('(?:[stmd]|re|ve|ll)| ?[{1}]+| ?[{2}]+| ?[^{0}{1}{2}]+|[{0}]+(?![^{0}])|[{0}]+)", kSpace, kLetter, kDigit);
  int error = 0;
  size_t offset = 0;
  CompiledPattern pattern(
      pcre2_compile(code_units(source), source.size(), PCRE2_UTF | PCRE2_ANCHORED, &error, &offset, nullptr),
      pcre2_code_free);
  check(pattern != nullptr, "PCRE2 cannot compile the tokenizer's pattern (error {})", error);
  pcre2_jit_compile(pattern.get(), PCRE2_JIT_COMPLETE);  // Where this fails, matching falls back on the interpreter.
  return pattern;
}

}  // namespace

void split_words(std::string_view text, FunctionRef<void(std::string_view)> visit) {
  static const CompiledPattern pattern = compile_word_pattern();
  const MatchData match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  while (!text.empty()) {
    // PCRE2's own check would read all the remaining text for each word.
    const int status =
        pcre2_match(pattern.get(), code_units(text), text.size(), 0, PCRE2_NO_UTF_CHECK, match.get(), nullptr);
    check(status > 0, "PCRE2 cannot split the text into words (error {})", status);
    const size_t length = pcre2_get_ovector_pointer(match.get())[1];
    visit(text.substr(0, length));
    text.remove_prefix(length);
  }
}

}  // namespace pullback::apps
