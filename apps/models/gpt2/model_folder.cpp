#include "apps/models/gpt2/model_folder.h"

#include <cmath>
#include <utility>

#include "apps/config/config_file.h"
#include "apps/models/gpt2/file_names.h"

namespace pullback::apps {
namespace {

constexpr const char* kHeadName = "lm_head.weight";
constexpr const char* kEmbeddingName = "transformer.wte.weight";

StateDict read_tensors(const std::filesystem::path& folder) {
  if (exists(folder / kWeightsFileName)) return io::load_safetensors(folder / kWeightsFileName).tensors;
  if (exists(folder / kShardIndexFileName)) return io::load_safetensors_shards(folder / kShardIndexFileName);
  fail<IoError>("{} has no {}{}", folder.native(), kWeightsFileName,
                exists(folder / "pytorch_model.bin") ? "; convert its pytorch_model.bin with save_pretrained" : "");
}

/// Files saved without a head lack the prefix of the names, and old ones hold each layer's causal mask.
StateDict standardised(StateDict stored, const std::string& source) {
  StateDict weights;
  for (auto& [stored_name, tensor] : stored) {
    const bool complete = stored_name.starts_with("transformer.") || stored_name == kHeadName;
    const std::string name = complete ? stored_name : "transformer." + stored_name;
    if (name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias")) continue;
    check<ValueError>(tensor.is_floating_point(), "{}: the tensor {} is {}, but weights must be floating-point", source,
                      name, tensor.dtype());
    check<ValueError>(!weights.contains(name), "{}: the tensor {} is there twice", source, name);
    weights[name] = std::exchange(tensor, {}).to(DType::float32);
  }
  return weights;
}

/// A tied matrix may be stored under either of its names, or both.
void tie_head(StateDict& weights, const std::string& source) {
  const auto head = weights.extract(kHeadName);
  if (head.empty()) return;
  const Tensor& embedding = weights.try_emplace(kEmbeddingName, head.mapped()).first->second;
  check<ValueError>(equal(embedding, head.mapped()), "{}: {} differs from {}; set tie_word_embeddings to false in {}",
                    source, kHeadName, kEmbeddingName, kConfigFileName);
}

}  // namespace

std::vector<Token> ModelDescription::encode(std::string_view text) const {
  std::vector<Token> tokens = tokenizer.encode(text);
  for (const Token token : tokens) {
    if (token < config.vocabulary) continue;
    fail<ValueError>(
        "{}: the tokenizer gives '{}' the id {}, but vocab_size in {} is only {}", tokenizer_files.folder.native(),
        tokenizer.decode(token), token, kConfigFileName, config.vocabulary);
  }
  return tokens;
}

std::vector<Token> ModelDescription::end_tokens() const {
  const auto file = tokenizer_files.contents.find(kGenerationConfigFileName);
  if (file == tokenizer_files.contents.end()) return config.end_tokens;
  const std::vector<Token> named =
      parse_generation_end_tokens(file->second, tokenizer_files.folder / file->first, config.vocabulary);
  return named.empty() ? config.end_tokens : named;
}

ModelDescription read_description(const std::filesystem::path& folder) {
  check<IoError>(is_directory(folder), "{} is not a model folder: {}", folder.native(),
                 exists(folder) ? "it is a file" : "there is no such folder");
  const auto config_path = folder / kConfigFileName;
  Gpt2Config config = parse_config(read_config_text(config_path), config_path);
  TokenizerFiles files = read_tokenizer_files(folder);
  Tokenizer tokenizer = parse_tokenizer(files);
  ModelDescription description{std::move(config), std::move(files), std::move(tokenizer)};
  description.end_tokens();  // A bad file is reported before a run, not when it draws its closing sample.
  return description;
}

void write_description(const std::filesystem::path& folder, const ModelDescription& description) {
  io::replace_file(folder / kConfigFileName, format_config(description.config));
  for (const auto& [name, contents] : description.tokenizer_files.contents) io::replace_file(folder / name, contents);
}

void load_weights(const std::filesystem::path& folder, Gpt2& model) {
  StateDict weights = standardised(read_tensors(folder), folder);
  if (const auto name = find_non_finite(weights)) {
    fail<ValueError>("{}: the tensor {} holds values that are not finite", folder.native(), *name);
  }
  if (model.config().tied_head) tie_head(weights, folder);
  check_state_fits(
      weights, model.state_dict(), fmt::format("{}: the weights do not fit {}", folder.native(), kConfigFileName));
  model.load_state_dict(weights, {.assign = true});
}

std::optional<std::string> find_non_finite(const StateDict& tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (!std::isfinite(tensor.sum().item<double>())) return name;
  }
  return std::nullopt;
}

}  // namespace pullback::apps
