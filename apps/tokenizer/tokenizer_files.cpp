#include "apps/tokenizer/tokenizer_files.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <sstream>
#include <unordered_map>
#include <utility>

#include "apps/config/config_file.h"
#include "apps/config/json.h"
#include "apps/tokenizer/byte_alphabet.h"
#include "pullback/pullback.h"

namespace pullback::apps {
namespace {

Token token_id(const JsonView& id) { return static_cast<Token>(id.integer(0, std::numeric_limits<Token>::max())); }

void require_type(const JsonView& component, std::string_view type) {
  if (component["type"].string("") != type) component["type"].reject(fmt::format("Pullback supports only {}", type));
}

class VocabularyParser {
 public:
  explicit VocabularyParser(const TokenizerFiles& files) : files_(files) {}

  Vocabulary parse() && {
    if (has("tokenizer.json")) {
      read_tokenizer_json(document("tokenizer.json"));
    } else {
      check<ValueError>(
          has("vocab.json") && has("merges.txt"),
          "{} has no tokenizer: it needs tokenizer.json, or vocab.json and merges.txt", files_.folder.native());
      read_symbols(document("vocab.json"));
      read_merge_lines();
      const JsonView added = document("added_tokens.json");
      for (const std::string& text : added.keys()) add_token(text, token_id(added[text]));
    }
    read_config(document("tokenizer_config.json"));
    add_special_tokens(document("special_tokens_map.json"));
    add_special_token("<|endoftext|>");
    if (!has("tokenizer.json")) check_no_merge_is_missing();
    return std::move(vocabulary_);
  }

 private:
  bool has(std::string_view name) const { return files_.contents.contains(name); }
  std::string path_of(std::string_view name) const { return files_.folder / name; }

  /// Parses one of the files. The view is of null if the folder has no such file.
  JsonView document(const std::string& name) {
    Json& parsed = documents_[name];
    if (has(name)) parsed = parse_json(files_.contents.at(name), path_of(name));
    return {parsed, path_of(name)};
  }

  void read_tokenizer_json(const JsonView& root) {
    root["normalizer"].require_off();
    const JsonView splitter = root["pre_tokenizer"];
    require_type(splitter, "ByteLevel");
    vocabulary_.add_prefix_space = splitter["add_prefix_space"].boolean(false);
    vocabulary_.split_words = splitter["use_regex"].boolean(true);
    refuse_inserted_tokens(root["post_processor"]);

    const JsonView model = root["model"];
    if (!model["type"].is_null()) require_type(model, "BPE");
    for (const auto* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix", "ignore_merges"}) {
      model[key].require_off();
    }
    read_symbols(model["vocab"]);
    if (model["merges"].is_null()) model["merges"].reject("must be a list");
    for (const JsonView& merge : model["merges"].elements()) {
      const bool is_pair = merge.raw().is_array() && merge.raw().size() == 2;
      const auto pair = is_pair ? merge.elements() : std::vector<JsonView>();
      if (!add_merge(is_pair ? pair[0].string() + ' ' + pair[1].string() : merge.string())) {
        merge.reject("must name two tokens that join into a third");
      }
    }
    for (const JsonView& added : root["added_tokens"].elements()) add_token(content_of(added), token_id(added["id"]));
  }

  static void refuse_inserted_tokens(const JsonView& processor) {
    if (processor["type"].string("") == "TemplateProcessing") {
      for (const JsonView& part : processor["single"].elements()) part["SpecialToken"].require_off();
    } else if (!processor.is_null()) {
      require_type(processor, "ByteLevel");
    }
  }

  void read_config(const JsonView& config) {
    for (const auto* key : {"add_bos_token", "add_eos_token", "split_special_tokens"}) config[key].require_off();
    vocabulary_.add_prefix_space = config["add_prefix_space"].boolean(vocabulary_.add_prefix_space);
    const JsonView added = config["added_tokens_decoder"];
    for (const std::string& key : added.keys()) {
      Token id = -1;
      std::from_chars(key.data(), key.data() + key.size(), id);
      if (id < 0) added[key].reject("its key must be a token id");
      add_token(content_of(added[key]), id);
    }
    add_special_tokens(config);
  }

  void read_symbols(const JsonView& symbols) {
    for (const std::string& symbol : symbols.keys()) {
      const Token id = token_id(symbols[symbol]);
      // Special tokens are written as plain text, which need not be in the alphabet.
      if (!vocabulary_.bytes.emplace(id, unspell_bytes(symbol).value_or(symbol)).second) {
        symbols[symbol].reject("another token has that id");
      }
      ids_[symbol] = id;
    }
    if (ids_.empty()) symbols.reject("must hold the vocabulary");
  }

  void read_merge_lines() {
    const std::string& text = files_.contents.at("merges.txt");
    check<ValueError>(text.find_first_not_of(" \t\n") != std::string::npos, "{} is empty", path_of("merges.txt"));
    std::istringstream lines(text);
    int64_t number = 0;
    for (std::string line; std::getline(lines, line);) {
      if (++number == 1 && line.starts_with("#version")) continue;
      if (!add_merge(line)) {
        fail<ValueError>(
            "{}: line {} must name two tokens of vocab.json that join into a third", path_of("merges.txt"), number);
      }
    }
    // Unlike JSON, this file still parses when it is cut short. Only bytes and a few special tokens need no merge.
    const size_t merges = vocabulary_.merges.size();
    check<ValueError>(ids_.size() <= 256 + merges + merges / 20 + 64,
                      "{} is truncated: it has {} merges for the {} tokens of vocab.json", path_of("merges.txt"),
                      merges, ids_.size());
  }

  /// Detects a merges.txt that has lost only its last lines. Merges are listed in the order of the tokens that they
  /// make, so if the next token of the vocabulary could be joined from two others, its merge is missing.
  void check_no_merge_is_missing() const {
    const std::pair<const std::string, Token>* next = nullptr;
    for (const auto& entry : ids_) {
      const auto& [symbol, id] = entry;
      if (id <= last_merged_ || vocabulary_.bytes.at(id).size() == 1 || vocabulary_.added.contains(symbol)) continue;
      if (next == nullptr || id < next->second) next = &entry;
    }
    if (next == nullptr) return;
    const auto& [symbol, id] = *next;
    for (size_t cut = 1; cut < symbol.size(); ++cut) {
      check<ValueError>(!ids_.contains(symbol.substr(0, cut)) || !ids_.contains(symbol.substr(cut)),
                        "{} is truncated: it has no merge for token {} of vocab.json", path_of("merges.txt"), id);
    }
  }

  /// Symbols spell white space with other characters, so any in `rule` only separates them. A blank rule is skipped.
  bool add_merge(std::string_view rule) {
    const auto take_symbol = [&] {
      rule.remove_prefix(std::min(rule.find_first_not_of(" \t"), rule.size()));
      std::string symbol(rule.substr(0, rule.find_first_of(" \t")));
      rule.remove_prefix(symbol.size());
      return symbol;
    };
    const std::string left = take_symbol();
    const std::string right = take_symbol();
    if (left.empty()) return true;
    if (!take_symbol().empty() || !ids_.contains(left) || !ids_.contains(right) || !ids_.contains(left + right)) {
      return false;
    }
    vocabulary_.merges.add(ids_[left], ids_[right], ids_[left + right]);
    last_merged_ = std::max(last_merged_, ids_[left + right]);
    return true;
  }

  /// An added token is a string, or an object that also says how to match it.
  static std::string content_of(const JsonView& token) {
    if (token.raw().is_string()) return token.string();
    for (const auto* key : {"single_word", "lstrip", "rstrip"}) token[key].require_off();
    return token["content"].string();
  }

  void add_token(const std::string& text, Token id) {
    if (!text.empty()) vocabulary_.added[text] = id;
  }

  void add_special_token(const std::string& text) {
    if (ids_.contains(text)) add_token(text, ids_[text]);
  }

  void add_special_tokens(const JsonView& roles) {
    for (const auto* key :
         {"bos_token", "eos_token", "unk_token", "pad_token", "sep_token", "cls_token", "mask_token"}) {
      if (!roles[key].is_null()) add_special_token(content_of(roles[key]));
    }
    for (const JsonView& token : roles["additional_special_tokens"].elements()) add_special_token(content_of(token));
  }

  const TokenizerFiles& files_;
  std::map<std::string, Json> documents_;
  std::unordered_map<std::string, Token> ids_;
  Token last_merged_ = -1;  ///< The highest token that a merge makes.
  Vocabulary vocabulary_;
};

}  // namespace

TokenizerFiles read_tokenizer_files(const std::filesystem::path& folder) {
  TokenizerFiles files{.folder = folder};
  for (const std::string_view name : kTokenizerFileNames) {
    if (std::filesystem::exists(folder / name)) files.contents.emplace(name, read_config_text(folder / name));
  }
  return files;
}

TokenizerFiles byte_tokenizer_files() {
  Json vocabulary;
  for (int byte = 0; byte < 256; ++byte) vocabulary[spell_byte(byte)] = byte;
  const Json byte_level{
      {"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", false}, {"use_regex", false}};
  const Json tokenizer{
      {"version", "1.0"},
      {"added_tokens", Json::array()},
      {"pre_tokenizer", byte_level},
      {"decoder", byte_level},
      {"model", {{"type", "BPE"}, {"merges", Json::array()}, {"vocab", vocabulary}}}};
  // GPT-2's own tokenizer class would add <|endoftext|> as a 257th token.
  const Json config{{"tokenizer_class", "PreTrainedTokenizerFast"},
                    {"clean_up_tokenization_spaces", false},
                    {"model_input_names", Json::array({"input_ids", "attention_mask"})}};
  return {.contents = {{"tokenizer.json", tokenizer.dump(2) + '\n'}, {"tokenizer_config.json", config.dump(2) + '\n'}}};
}

Tokenizer parse_tokenizer(const TokenizerFiles& files) { return Tokenizer(VocabularyParser(files).parse()); }

}  // namespace pullback::apps
