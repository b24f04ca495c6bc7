// A tokenizer as the files of a Hugging Face model folder.
#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "apps/tokenizer/tokenizer.h"

namespace pullback::apps {

/// This file also names special tokens, so it is read and copied along with the tokenizer's files.
inline constexpr std::string_view kGenerationConfigFileName = "generation_config.json";

/// `python/pullback/_cli/hub.py` fetches each of these.
inline constexpr auto kTokenizerFileNames = std::to_array<std::string_view>(
    {"tokenizer.json", "vocab.json", "merges.txt", "tokenizer_config.json", "special_tokens_map.json",
     "added_tokens.json", "chat_template.jinja", kGenerationConfigFileName});

/// The files are kept as text, so that a fine-tuned model gets them whole, with the parts that only `transformers`
/// reads.
struct TokenizerFiles {
  /// Where they came from, for error messages.
  std::filesystem::path folder;
  std::map<std::string, std::string, std::less<>> contents;
};

TokenizerFiles read_tokenizer_files(const std::filesystem::path& folder);

/// The tokenizer whose 256 tokens are the values of bytes.
TokenizerFiles byte_tokenizer_files();

/// Uses tokenizer.json, or else vocab.json and merges.txt. A setting that changes the tokens is honoured or refused.
Tokenizer parse_tokenizer(const TokenizerFiles& files);

}  // namespace pullback::apps
