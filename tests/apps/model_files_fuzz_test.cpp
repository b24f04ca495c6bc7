// The readers of a model folder's text files, on damaged input.
#include "apps/models/adapter_config.h"
#include "apps/models/families/family.h"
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
  const std::string gemma = R"({"model_type":"gemma3_text","vocab_size":9,"hidden_size":8,"intermediate_size":4,
"num_hidden_layers":2,"num_attention_heads":4,"head_dim":4,"layer_types":["full_attention","sliding_attention"],
"rope_parameters":{"full_attention":{"rope_type":"yarn","factor":2},"sliding_attention":{"rope_type":"longrope",
"short_factor":[1,2],"long_factor":[3,4]}},"eos_token_id":[1,2]})";
  for (const std::string& sound : {new_gpt2_config(256, 8, 8, 2, 2), gemma}) {
    test::fuzz(sound, [](const std::string& text) {
      const ModelConfig config = parse_config(text, "config.json");
      EXPECT_EQ(config.heads % config.key_heads, 0);
      EXPECT_EQ(parse_config(config_for_training(text, "config.json", 0.5), "config.json").attention_dropout, 0.5);
    });
  }
}

TEST(Fuzz, AdapterConfigJson) {
  test::fuzz(format_adapter_config({"base", 4, 8, {"q_proj"}}, "wte", false), [](const std::string& text) {
    const AdapterConfig config = parse_adapter_config(text, "adapter_config.json");
    EXPECT_EQ(parse_adapter_config(format_adapter_config(config, "wte", false), "").scale(), config.scale());
  });
}

TEST(Config, KeepsTheEndTokenThatAnAbsentKeyStandsFor) {
  const auto rewritten = [](std::string_view text) { return parse_config(config_for_training(text, "", {}), ""); };
  EXPECT_EQ(rewritten("{}").end_tokens, std::vector<Token>{50256});
  EXPECT_EQ(rewritten("{}").start_token, 50256);
  EXPECT_TRUE(rewritten(R"({"eos_token_id": null})").end_tokens.empty());
}

}  // namespace
}  // namespace pullback::apps
