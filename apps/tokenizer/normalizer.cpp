#include "apps/tokenizer/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "apps/tokenizer/pattern.h"
#include "pullback/pullback.h"

namespace pullback::apps {
namespace {

/// `options` choose one of Unicode's four normal forms.
std::string to_normal_form(std::string_view text, int options) {
  const auto is_ascii = [](char byte) { return static_cast<uint8_t>(byte) < 0x80; };
  std::string result;
  // An ASCII character is normal and never combines with what precedes it, so utf8proc, which is slow, sees only each
  // run of other characters and the one before it.
  while (!text.empty()) {
    const auto* other = std::ranges::find_if_not(text, is_ascii);
    if (other == text.end()) break;
    const size_t begin = std::max<ptrdiff_t>(other - text.begin() - 1, 0);
    const size_t end = std::find_if(other, text.end(), is_ascii) - text.begin();
    utf8proc_uint8_t* mapped = nullptr;
    const utf8proc_ssize_t size = utf8proc_map(
        reinterpret_cast<const utf8proc_uint8_t*>(&text[begin]), static_cast<utf8proc_ssize_t>(end - begin), &mapped,
        static_cast<utf8proc_option_t>(options | UTF8PROC_STABLE));
    const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owner(mapped, std::free);
    if (size < 0) fail<ValueError>("the text cannot be normalized: {}", utf8proc_errmsg(size));
    result.append(text.substr(0, begin)).append(reinterpret_cast<const char*>(mapped), size);
    text.remove_prefix(end);
  }
  return result.append(text);
}

}  // namespace

void Normalizer::add_steps(const JsonView& description) {
  if (description.is_null()) return;
  const std::string type = description["type"].string();
  if (type == "Sequence") {
    for (const JsonView& step : description["normalizers"].elements()) add_steps(step);
  } else if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    const int options =
        (type.ends_with('C') ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) | (type[2] == 'K' ? UTF8PROC_COMPAT : 0);
    steps_.emplace_back([options](std::string_view text) { return to_normal_form(text, options); });
  } else if (type == "Prepend") {
    steps_.emplace_back([prefix = description["prepend"].string()](std::string_view text) {
      return text.empty() ? std::string() : prefix + std::string(text);
    });
  } else if (type == "Replace") {
    steps_.emplace_back([pattern = Pattern::parse(description["pattern"]), content = description["content"].string()](
                            std::string_view text) { return pattern.replace(text, content); });
  } else {
    description["type"].reject("Pullback supports only NFC, NFD, NFKC, NFKD, Prepend, Replace and Sequence");
  }
}

std::string_view Normalizer::apply(std::string_view text, std::string& storage) const {
  for (const auto& step : steps_) {
    storage = step(text);
    text = storage;
  }
  return text;
}

}  // namespace pullback::apps
