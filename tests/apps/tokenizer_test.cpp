#include <gtest/gtest.h>

#include "apps/tokenizer/tokenizer_files.h"
#include "apps/tokenizer/word_splitter.h"
#include "pullback/pullback.h"
#include "support/error_message.h"

namespace pullback::apps {
namespace {

using Tokens = std::vector<Token>;
using Words = std::vector<std::string>;

Words words_of(std::string_view text) {
  Words words;
  const Json byte_level{{"type", "ByteLevel"}};
  WordSplitter({byte_level, ""}).split(text, true, [&](std::string_view word) { words.emplace_back(word); });
  return words;
}

TokenizerFiles tiny_tokenizer_files(const std::string& config = "{}") {
  return {.contents = {{"vocab.json", R"({"a": 0, "b": 1, "c": 2, "Ġ": 3, "#": 4, "bc": 5, "ab": 6, "aa": 7, "##": 8,
                                          "Ġa": 9, "<|endoftext|>": 10})"},
                       {"merges.txt", "#version: 0.2\nb c\na b\na a\n# #\nĠ a\n"},
                       {"tokenizer_config.json", config}}};
}

TEST(SplitWords, FollowsGpt2sPattern) {
  EXPECT_EQ(words_of("a\U00031350b1\U00011F50!"), (Words{"a\U00031350b", "1\U00011F50", "!"}));  // Unicode 15.
  EXPECT_EQ(words_of("I'M he's  x²3"), (Words{"I", "'", "M", " he", "'s", " ", " x", "²3"}));
  EXPECT_EQ(words_of("a\u00A0\u00A0b \u180E\n\n"), (Words{"a", "\u00A0", "\u00A0", "b", " \u180E", "\n\n"}));
}

TEST(Tokenizer, MergesByRankAndThenFromTheLeft) {
  const Tokenizer tokenizer = parse_tokenizer(tiny_tokenizer_files());
  EXPECT_EQ(tokenizer.encode("abc"), (Tokens{0, 5}));
  EXPECT_EQ(tokenizer.encode("aaa"), (Tokens{7, 0}));
  EXPECT_EQ(tokenizer.encode("## a"), (Tokens{8, 9}));
  EXPECT_EQ(tokenizer.decode(9), " a");
}

TEST(Tokenizer, CutsOutTheLongestAddedToken) {
  const Tokenizer tokenizer = parse_tokenizer(
      tiny_tokenizer_files(R"({"added_tokens_decoder": {"11": {"content": "<x"}, "12": {"content": "<x>"}}})"));
  EXPECT_EQ(tokenizer.encode("a<|endoftext|>a<x><x"), (Tokens{0, 10, 0, 12, 11}));
  EXPECT_EQ(tokenizer.size(), 13);
}

TEST(Tokenizer, AddsAPrefixSpaceWhenAsked) {
  const Tokenizer tokenizer = parse_tokenizer(tiny_tokenizer_files(R"({"add_prefix_space": true})"));
  EXPECT_EQ(tokenizer.encode("a<|endoftext|> a"), (Tokens{9, 10, 9}));
}

TEST(Tokenizer, HandlesAMillionOfOneCharacter) {
  const Tokenizer tokenizer = parse_tokenizer(tiny_tokenizer_files());
  EXPECT_TRUE(tokenizer.encode(std::string(1'000'000, 'a')) == Tokens(500'000, 7));
  EXPECT_EQ(tokenizer.encode(std::string(1'000'000, ' ') + "a").size(), 1'000'000);
}

TEST(Tokenizer, ByteTokensAreTheirValues) {
  const Tokenizer tokenizer = parse_tokenizer(byte_tokenizer_files());
  EXPECT_EQ(tokenizer.size(), 256);
  EXPECT_EQ(tokenizer.encode("a é\n"), (Tokens{'a', ' ', 0xC3, 0xA9, '\n'}));
  for (Token byte = 0; byte < 256; ++byte) EXPECT_EQ(tokenizer.decode(byte), std::string(1, static_cast<char>(byte)));
}

TEST(Tokenizer, RefusesWhatItCannotReproduce) {
  const auto refuses = [](const std::string& file, const std::string& contents, std::string_view message) {
    TokenizerFiles files = tiny_tokenizer_files();
    files.contents[file] = contents;
    return throws_with<ValueError>(message, [&] { parse_tokenizer(files).encode("abc"); });
  };
  EXPECT_TRUE(refuses("merges.txt", "a b\nc c\n", "merges.txt: line 2"));
  EXPECT_TRUE(refuses("merges.txt", "", "merges.txt is empty"));
  EXPECT_TRUE(refuses("merges.txt", "#version: 0.2\n", "merges.txt is truncated"));
  EXPECT_TRUE(refuses("vocab.json", R"({"a": 0, "b": 0})", "another token has that id"));
  EXPECT_TRUE(refuses("vocab.json", R"({"a": 0, )", "vocab.json is not valid JSON"));
  EXPECT_TRUE(refuses("tokenizer_config.json", R"({"add_bos_token": true})", "add_bos_token is true"));
  EXPECT_TRUE(refuses("tokenizer.json", R"({"normalizer": {"type": "Precompiled"}})", "normalizer.type"));
  EXPECT_TRUE(refuses("tokenizer.json", R"({"pre_tokenizer": {"type": "Whitespace"}})", "Whitespace"));
  EXPECT_TRUE(refuses("tokenizer.json", R"({"decoder": {"type": "WordPiece"}})", "WordPiece"));
  EXPECT_TRUE(refuses("tokenizer.json", R"({"model": {"type": "Unigram"}})", "Unigram"));
  EXPECT_TRUE(refuses("tokenizer.json", R"({"normalizer": {"type": "Replace", "pattern": {"Regex": "[a&&b]"}}})",
                      "classes cannot be combined"));
}

}  // namespace
}  // namespace pullback::apps
