#include "apps/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <utility>

namespace pullback::apps {
namespace {

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string pcre2_message(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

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

/// Rewrites the escapes that mean something else to PCRE2 than to Oniguruma, and refuses syntax that PCRE2 would
/// misread.
std::string to_pcre2_syntax(std::string_view source) {
  using Escape = std::pair<std::string_view, std::string_view>;
  constexpr auto kClasses = std::to_array<Escape>({{R"(\s)", kSpace}, {R"(\p{L})", kLetter}, {R"(\p{N})", kDigit}});
  std::string result;
  bool in_class = false;
  while (!source.empty()) {
    const auto* known = std::ranges::find_if(kClasses, [&](const Escape& e) { return source.starts_with(e.first); });
    const std::string_view next = source.substr(
        0, known != kClasses.end() ? known->first.size()
           : source[0] == '\\'     ? 2
                                   : 1);
    check<ValueError>(!in_class || (next != "[" && !source.starts_with("&&")), "character classes cannot be combined");
    check<ValueError>(next != R"(\h)" && next != R"(\H)", "{} is not supported", next);
    if (known != kClasses.end()) {
      result += in_class ? std::string(known->second) : fmt::format("[{}]", known->second);
    } else if (next == R"(\S)" && !in_class) {
      result += fmt::format("[^{}]", kSpace);
    } else {
      result += next;
    }
    if (next == "[" || next == "]") in_class = next == "[";
    source.remove_prefix(next.size());
  }
  return result;
}

/// Each thread needs its own room for a match, and for the backtracking that long runs of one character cause.
struct MatchSpace {
  MatchSpace() { pcre2_jit_stack_assign(context.get(), nullptr, stack.get()); }

  template <class T>
  using Owner = std::unique_ptr<T, void (*)(T*)>;
  Owner<pcre2_match_data> match{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owner<pcre2_jit_stack> stack{pcre2_jit_stack_create(32 << 10, 64 << 20, nullptr), pcre2_jit_stack_free};
  Owner<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

}  // namespace

struct Pattern::Compiled {
  /// Where the first match at or after `from` begins and ends. Both are the text's size if there is none.
  std::pair<size_t, size_t> find(std::string_view text, size_t from) const {
    thread_local const MatchSpace space;
    // PCRE2's own check of UTF-8 would read all the remaining text for each match.
    const int status = pcre2_match(code.get(), code_units(text), text.size(), from, PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY,
                                   space.match.get(), space.context.get());
    if (status == PCRE2_ERROR_NOMATCH) return {text.size(), text.size()};
    if (status < 0) fail<ValueError>("the tokenizer's pattern cannot split the text: {}", pcre2_message(status));
    const size_t* bounds = pcre2_get_ovector_pointer(space.match.get());
    return {bounds[0], bounds[1]};
  }

  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code;
};

Pattern Pattern::regex(std::string_view source) {
  const std::string translated = to_pcre2_syntax(source);
  int error = 0;
  size_t offset = 0;
  constexpr uint32_t kOptions = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  Compiled compiled{
      {pcre2_compile(code_units(translated), translated.size(), kOptions, &error, &offset, nullptr), pcre2_code_free}};
  if (compiled.code == nullptr) fail<ValueError>("{}", pcre2_message(error));
  pcre2_jit_compile(compiled.code.get(), PCRE2_JIT_COMPLETE);  // Where this fails, PCRE2 interprets the pattern.
  Pattern pattern;
  pattern.compiled_ = std::make_shared<const Compiled>(std::move(compiled));
  return pattern;
}

Pattern Pattern::literal(std::string text) {
  Pattern pattern;
  pattern.literal_ = std::move(text);
  return pattern;
}

Pattern Pattern::parse(const JsonView& description) {
  if (description["Regex"].is_null()) return literal(description["String"].string());
  const std::string source = description["Regex"].string();
  try {
    return regex(source);
  } catch (const ValueError& error) {
    description["Regex"].reject(fmt::format("Pullback cannot use that pattern: {}", error.what()));
  }
}

void Pattern::cut(std::string_view text, FunctionRef<void(std::string_view, bool)> visit) const {
  const auto find_literal = [&](size_t from) {
    const size_t at = literal_.empty() ? std::string_view::npos : text.find(literal_, from);
    return at == std::string_view::npos ? std::pair(text.size(), text.size()) : std::pair(at, at + literal_.size());
  };
  for (size_t done = 0; done < text.size();) {
    const auto [begin, end] = compiled_ ? compiled_->find(text, done) : find_literal(done);
    if (begin > done) visit(text.substr(done, begin - done), false);
    if (end > begin) visit(text.substr(begin, end - begin), true);
    done = end;
  }
}

std::string Pattern::replace(std::string_view text, std::string_view replacement) const {
  std::string result;
  cut(text, [&](std::string_view part, bool is_match) { result += is_match ? replacement : part; });
  return result;
}

}  // namespace pullback::apps
