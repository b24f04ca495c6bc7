#include "apps/tokenizer/added_tokens.h"

#include <utf8proc.h>

#include <algorithm>

namespace pullback::apps {
namespace {

/// The bytes that the first character of `text` takes if it is Unicode's White_Space, and otherwise 0.
size_t leading_space_size(std::string_view text) {
  utf8proc_int32_t character = 0;
  const utf8proc_ssize_t size =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &character);
  if (size <= 0) return 0;
  const utf8proc_category_t category = utf8proc_category(character);
  const bool is_separator = category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
  return is_separator || (character >= '\t' && character <= '\r') || character == 0x85 ? size : 0;
}

size_t trailing_space_size(std::string_view text) {
  for (size_t size = 1; size <= std::min<size_t>(text.size(), 3); ++size) {
    if (leading_space_size(text.substr(text.size() - size)) == size) return size;
  }
  return 0;
}

}  // namespace

void AddedTokenFinder::add(std::string_view text, const AddedToken& token) {
  if (text.empty()) return;
  size_t node = 0;
  for (const uint8_t byte : text) node = edges_.try_emplace(node * 256 + byte, edges_.size() + 1).first->second;
  tokens_[node] = token;
  starts_token_[static_cast<uint8_t>(text[0])] = true;
}

std::optional<AddedTokenFinder::Match> AddedTokenFinder::find(
    std::string_view text, size_t from, std::span<const size_t> breaks) const {
  if (empty()) return std::nullopt;
  for (size_t begin = from; begin < text.size(); ++begin) {
    if (!starts_token_[static_cast<uint8_t>(text[begin])]) continue;
    const auto next_break = std::ranges::upper_bound(breaks, begin);
    const AddedToken* longest = nullptr;
    size_t end = begin;
    for (size_t at = begin, node = 0; at < text.size(); ++at) {
      const auto edge = edges_.find(node * 256 + static_cast<uint8_t>(text[at]));
      if (edge == edges_.end()) break;
      node = edge->second;
      const auto found = tokens_.find(node);
      if (found == tokens_.end()) continue;
      if (found->second.special && next_break != breaks.end() && *next_break <= at) continue;
      longest = &found->second;
      end = at + 1;
    }
    if (longest == nullptr) continue;
    if (longest->lstrip) {
      while (const size_t size = trailing_space_size(text.substr(from, begin - from))) begin -= size;
    }
    if (longest->rstrip) {
      while (const size_t size = leading_space_size(text.substr(end))) end += size;
    }
    return Match{begin, end, longest->id};
  }
  return std::nullopt;
}

}  // namespace pullback::apps
