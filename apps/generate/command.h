// `pullback generate`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "apps/generate/sampler.h"

namespace pullback::apps {

struct GenerateRequest {
  std::filesystem::path model;
  std::string prompt;
  std::filesystem::path prompt_file;  ///< Read in place of `prompt`, unless empty.
  int64_t tokens = 200;
  SamplingOptions sampling;
  bool json = false;   ///< Print a line of JSON for each token, instead of the text.
  int64_t logits = 0;  ///< How many of the largest logits each generated token's line holds.
};

void run_generate(const GenerateRequest& request);

}  // namespace pullback::apps
