#include "apps/tokenizer/word_splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <memory>

#include "pullback/base/error.h"

namespace pullback::apps {
namespace {

using CompiledPattern = std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)>;
using MatchData = std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)>;

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

CompiledPattern compile_word_pattern() {
  // Unicode's White_Space, spelled out because PCRE2's \s also takes U+180E.
  constexpr std::string_view kSpace = R"(\t-\r\x{85}\p{Z})";
  const std::string source = fmt::format(
      R"('(?:[stmd]|re|ve|ll)| ?\p{{L}}+| ?\p{{N}}+| ?[^{0}\p{{L}}\p{{N}}]+|[{0}]+(?![^{0}])|[{0}]+)", kSpace);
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
