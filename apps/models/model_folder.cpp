#include "apps/models/model_folder.h"

#include "apps/config/config_file.h"
#include "apps/models/families/family.h"
#include "apps/models/file_names.h"
#include "pullback/pullback.h"

namespace pullback::apps {
namespace {

void check_is_model_folder(const std::filesystem::path& folder) {
  check<IoError>(is_directory(folder), "{} is not a model folder: {}", folder.native(),
                 exists(folder) ? "it is a file" : "there is no such folder");
}

/// The chat template in tokenizer_config.json, where older folders keep it. Null if there is none.
Json template_in_config(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "tokenizer_config.json";
  if (!exists(path)) return {};
  const Json document = parse_json(read_config_text(path), path.native());
  return JsonView(document, path)["chat_template"].raw();
}

/// The base model's tokenizer files, each replaced by the adapter's if it has one of that name. The chat template is
/// the adapter's if it has one, in whichever file either of them keeps it.
TokenizerFiles tokenizer_files_of(const std::filesystem::path& base, const std::filesystem::path& adapter) {
  TokenizerFiles files = read_tokenizer_files(base);
  if (adapter.empty()) return files;
  if (exists(adapter / "tokenizer_config.json")) {
    if (!template_in_config(adapter).is_null()) {
      files.contents.erase("chat_template.jinja");
    } else if (const Json inherited = template_in_config(base); inherited.is_string()) {
      files.contents.emplace("chat_template.jinja", inherited.get<std::string>());
    }
  }
  for (const std::string_view name : kTokenizerFileNames) {
    if (!exists(adapter / name)) continue;
    files.contents[std::string(name)] = read_config_text(adapter / name);
    files.folder = adapter;
  }
  return files;
}

}  // namespace

void ModelDescription::check_tokens(std::span<const Token> tokens) const {
  for (const Token token : tokens) {
    if (token < config.vocabulary) continue;
    fail<ValueError>(
        "{}: the tokenizer gives '{}' the id {}, but vocab_size in {} is only {}", tokenizer_files.folder.native(),
        tokenizer.decode(token), token, kConfigFileName, config.vocabulary);
  }
}

std::vector<Token> ModelDescription::encode(std::string_view text) const {
  std::vector<Token> tokens = tokenizer.encode(text);
  check_tokens(tokens);
  return tokens;
}

std::vector<Token> ModelDescription::end_tokens() const {
  const auto file = tokenizer_files.contents.find(kGenerationConfigFileName);
  if (file == tokenizer_files.contents.end()) return config.end_tokens;
  const std::string name = tokenizer_files.folder / file->first;
  const Json document = parse_json(file->second, name);
  const std::vector<Token> named = read_special_tokens(JsonView(document, name)["eos_token_id"], config.vocabulary);
  return named.empty() ? config.end_tokens : named;
}

std::optional<AdapterConfig> read_adapter_config(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / kAdapterConfigFileName;
  if (std::error_code unreadable; folder.empty() || !exists(path, unreadable)) return std::nullopt;
  return parse_adapter_config(read_config_text(path), path);
}

ModelDescription read_description(const std::filesystem::path& folder, const std::filesystem::path& base_folder) {
  check_is_model_folder(folder);
  std::optional<AdapterConfig> adapter = read_adapter_config(folder);
  const std::filesystem::path adapter_folder = adapter ? folder : "";
  std::filesystem::path base = folder;
  if (adapter) {
    base = base_folder.empty() ? std::filesystem::path(adapter->base_model) : base_folder;
    check<IoError>(is_directory(base), "{} is an adapter for {}, but there is no such folder; correct {} in its {}",
                   folder.native(), base.native(), "base_model_name_or_path", kAdapterConfigFileName);
  }
  std::string config_text = read_config_text(base / kConfigFileName);
  ModelConfig config = parse_config(config_text, base / kConfigFileName);
  TokenizerFiles files = tokenizer_files_of(base, adapter_folder);
  Tokenizer tokenizer = parse_tokenizer(files);
  ModelDescription description{std::move(config_text), std::move(config), std::move(files), std::move(tokenizer),
                               std::move(adapter),     std::move(base),   adapter_folder};
  description.end_tokens();  // A bad file is reported before a run, not when it draws its closing sample.
  return description;
}

std::filesystem::path named_folder(const std::filesystem::path& model, const std::filesystem::path& fetched) {
  std::error_code unreadable;
  return !model.empty() && !fetched.empty() && !exists(model, unreadable) ? fetched : model;
}

ModelDescription read_named_description(const std::filesystem::path& model, const std::filesystem::path& fetched) {
  return read_description(named_folder(model, fetched), fetched);
}

void write_description(const std::filesystem::path& folder, const ModelDescription& description) {
  const ModelConfig& config = description.config;
  if (description.adapter) {
    io::replace_file(folder / kAdapterConfigFileName,
                     format_adapter_config(*description.adapter, config.names.tokens, config.stores_transposed));
  } else {
    io::replace_file(folder / kConfigFileName, description.config_text);
  }
  for (const auto& [name, contents] : description.tokenizer_files.contents) io::replace_file(folder / name, contents);
}

}  // namespace pullback::apps
