#include "apps/data/examples.h"

#include <gtest/gtest.h>

#include "apps/tokenizer/tokenizer_files.h"
#include "pullback/pullback.h"
#include "support/error_message.h"
#include "support/scratch_folder.h"

namespace pullback::apps {
namespace {

/// In the style of Llama 2, with a start token, and with merges that lead from "<e>" as text to the end token.
Tokenizer sentencepiece_tokenizer(bool normalized = false) {
  return parse_tokenizer({.contents = {{"tokenizer.json", fmt::format(R"({{
"added_tokens": [{{"id": 0, "content": "<s>", "special": true}},
                 {{"id": 1, "content": "<e>", "special": true, "normalized": {}}},
                 {{"id": 11, "content": "<r>", "special": true, "rstrip": true}}],
"normalizer": {{"type": "Replace", "pattern": {{"String": " "}}, "content": "▁"}},
"decoder": {{"type": "Replace", "pattern": {{"String": "▁"}}, "content": " "}},
"post_processor": {{"type": "TemplateProcessing", "single": [{{"SpecialToken": {{"id": "<s>"}}}}, {{"Sequence": {{}}}}],
                    "special_tokens": {{"<s>": {{"ids": [0]}}}}}},
"model": {{"vocab": {{"<s>": 0, "<e>": 1, "▁": 2, "a": 3, "b": 4, "▁b": 5, "<": 6, "e": 7, ">": 8, "<e": 9, "é": 10}},
           "merges": ["▁ b", "< e", "<e >"]}}}})",
                                                                      normalized)}}});
}

ExampleSet examples_of(std::string_view lines, int64_t context = 100) {
  const ScratchFolder folder;
  io::replace_file(folder / "rendered", lines);
  return read_examples(folder / "rendered", sentencepiece_tokenizer(), context);
}

std::string shown(std::string_view sequence) {
  return show_example(
      examples_of(fmt::format(R"({{"sequences": [{}]}})", sequence)).examples.at(0), sentencepiece_tokenizer());
}

TEST(Examples, LabelsFollowTheAnswersThroughTheNormalizer) {
  EXPECT_EQ(shown(R"({"text": "<s>é a a<e>a aa<e> a", "answers": [7, 12, 14, 19]})"), "<s>é a⟦ a<e>⟧a ⟦aa<e>⟧\n");
}

TEST(Examples, ATokenThatIsPartlyAnswerIsLabelled) {
  EXPECT_EQ(shown(R"({"text": "a ba", "answers": [2, 4]})"), "a⟦ ba⟧\n");
  EXPECT_EQ(shown(R"({"text": "aa ba", "answers": [1, 3]})"), "a⟦a b⟧\n");
}

TEST(Examples, SpaceThatATokenSwallowsDoesNotMoveALabel) {
  EXPECT_EQ(shown(R"({"text": "a<r>  a<r> b", "answers": [5, 10]})"), "a<r>⟦a<r>⟧\n");
}

TEST(Examples, OnlyPlainTextGetsAStartTokenAndOnlyOne) {
  EXPECT_EQ(shown(R"({"text": "aa", "answers": [0, 2]})"), "a⟦a⟧\n");
  EXPECT_EQ(shown(R"({"text": "aa", "answers": [0, 2], "plain": true})"), "<s>⟦aa⟧\n");
  EXPECT_EQ(shown(R"({"text": "<s>aa", "answers": [0, 5], "plain": true})"), "<s>⟦aa⟧\n");
}

TEST(Examples, ASpecialTokenWithABreakStaysText) {
  for (const bool normalized : {false, true}) {
    EXPECT_EQ(read_rendered_prompt(R"({"text": "  <e><e>", "breaks": [3]})", sentencepiece_tokenizer(normalized)),
              (std::vector<Token>{2, 2, 6, 7, 8, 1}));
  }
}

TEST(Examples, CutAndSkippedExamplesAreCounted) {
  const ExampleSet set = examples_of(R"({"sequences": [{"text": "aaaaaa", "answers": [1, 3]}]}
{"sequences": [{"text": "aaaaaa", "answers": [1, 2, 4, 6]}]}
{"sequences": [{"text": "aaaaaa", "answers": [3, 6]}]}
{"sequences": []}
)",
                                     3);
  ASSERT_EQ(set.examples.size(), 2);
  EXPECT_EQ(set.examples[0].sequences[0].labelled, (std::vector{false, true, true}));
  EXPECT_EQ(set.examples[1].sequences[0].labelled, (std::vector{false, true}));
  EXPECT_EQ(set.cut, 1);
  EXPECT_EQ(set.skipped, 2);
}

TEST(Examples, APreferenceIsSkippedWholeIfOneSideLosesItsLabels) {
  const ExampleSet set = examples_of(
      R"({"preference": true, "sequences": [{"text": "aa", "answers": [1, 2]}, {"text": "aaaa", "answers": [3, 4]}]})",
      3);
  EXPECT_TRUE(set.is_preference && set.examples.empty());
  EXPECT_EQ(set.skipped, 1);
}

TEST(Examples, OffsetsOutsideTheTextOrInsideACharacterAreRefused) {
  EXPECT_TRUE(throws_with<ValueError>("answers[1] is 3", [] { shown(R"({"text": "aa", "answers": [1, 3]})"); }));
  EXPECT_TRUE(throws_with<ValueError>("inside a character", [] { shown(R"({"text": "é", "breaks": [1]})"); }));
}

TEST(Examples, FilesOfExamplesAreToldFromText) {
  EXPECT_TRUE(looks_like_examples("\n{\"messages\": []}\n{\"messages\": []}\n"));
  EXPECT_TRUE(looks_like_examples("[\n {\n  \"instruction\": \"a\",\n  \"output\": \"b\"\n },\n"));
  EXPECT_FALSE(looks_like_examples("{\"level\": \"warning\"}\n"));
  EXPECT_FALSE(looks_like_examples("{messages} are \"messages\""));
  EXPECT_FALSE(looks_like_examples(""));
}

}  // namespace
}  // namespace pullback::apps
