// The generate folder is `pullback generate` and `pullback chat`.
//
// A `Continuation` extends a text one token at a time. It runs the model with a cache of keys and values, and a
// `Sampler` picks each token from the logits. They are apart from the command because `pullback train` also ends with a
// sample. The folder uses models, tokenizer, data, report and config, and writes no files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "apps/generate/sampler.h"
#include "pullback/pullback.h"

namespace pullback::apps {

struct GenerateRequest {
  std::filesystem::path model;          ///< The folder of a model or of an adapter.
  std::filesystem::path fetched_model;  ///< That model, or the adapter's base, if the installed command has fetched it.
  Packing packing = Packing::exact;
  std::string prompt;
  std::filesystem::path prompt_file;    ///< Read in place of `prompt`, unless empty.
  std::optional<std::string> encoding;  ///< The encoding of `prompt_file`.
  int64_t tokens = 200;
  SamplingOptions sampling;
  bool json = false;   ///< Print a line of JSON for each token, instead of the text.
  int64_t logits = 0;  ///< How many of the largest logits each generated token's line holds.
};

void run_generate(const GenerateRequest& request);

/// The native half of `pullback chat`. The installed command renders the conversation so far, and sends it as one line
/// on standard input. The answer goes to standard output as lines of JSON: pieces of text, and then why it has ended.
void run_chat(const GenerateRequest& request);

}  // namespace pullback::apps
