// The readers of a model folder's text files, on damaged input.
#include "apps/models/gpt2/config.h"
#include "apps/tokenizer/tokenizer_files.h"
#include "pullback/pullback.h"
#include "support/fuzz.h"

namespace pullback::apps {
namespace {

void fuzz_each_tokenizer_file(const TokenizerFiles& sound) {
  for (const auto& file : sound.contents) {
    test::fuzz(file.second, [&](const std::string& bytes) {
      TokenizerFiles files = sound;
      files.contents[file.first] = io::decode_text(bytes, file.first);
      const Tokenizer tokenizer = parse_tokenizer(files);
      for (const Token token : tokenizer.encode("abab b<end>a")) EXPECT_TRUE(token >= 0 && token < tokenizer.size());
    });
  }
}

TEST(Fuzz, TokenizerJson) {
  fuzz_each_tokenizer_file({.contents = {{"tokenizer.json", R"({
"added_tokens":[{"id":5,"content":"<end>","lstrip":false}],"normalizer":null,
"pre_tokenizer":{"type":"ByteLevel","add_prefix_space":false,"use_regex":true},
"post_processor":{"type":"TemplateProcessing","single":[{"Sequence":{"id":"A"}}]},
"model":{"type":"BPE","vocab":{"a":0,"b":1,"Ġ":2,"ab":3,"Ġb":4},"merges":[["a","b"],"Ġ b"]}})"}}});
}

TEST(Fuzz, VocabularyMergesAndSpecialTokens) {
  fuzz_each_tokenizer_file(
      {.contents = {
           {"vocab.json", R"({"a":0,"b":1,"Ġ":2,"ab":3,"Ġb":4,"<end>":5})"},
           {"merges.txt", "#version: 0.2\na b\nĠ b\n"},
           {"added_tokens.json", R"({"<pad>":6})"},
           {"special_tokens_map.json", R"({"eos_token":{"content":"<end>"},"additional_special_tokens":["ab"]})"},
           {"tokenizer_config.json",
            R"({"add_prefix_space":true,"added_tokens_decoder":{"5":{"content":"<end>"}}})"}}});
}

TEST(Fuzz, ConfigJson) {
  test::fuzz(format_config({.start_token = 1, .end_tokens = {2, 3}}), [](const std::string& text) {
    const std::string clean = format_config(parse_config(text, "config.json"));
    EXPECT_EQ(format_config(parse_config(clean, "config.json")), clean);
  });
}

TEST(Config, KeepsTheEndTokenThatAnAbsentKeyStandsFor) {
  const auto rewritten = [](std::string_view text) { return parse_config(format_config(parse_config(text, "")), ""); };
  EXPECT_EQ(rewritten("{}").end_tokens, std::vector<Token>{50256});
  EXPECT_EQ(rewritten("{}").start_token, 50256);
  EXPECT_TRUE(rewritten(R"({"eos_token_id": null})").end_tokens.empty());
}

}  // namespace
}  // namespace pullback::apps
