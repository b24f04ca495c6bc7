#include "apps/tokenizer/tokenizer_files.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <limits>
#include <sstream>
#include <utility>

#include "apps/config/config_file.h"
#include "apps/config/json.h"
#include "apps/tokenizer/byte_alphabet.h"
#include "apps/tokenizer/decoder.h"
#include "pullback/pullback.h"

namespace pullback::apps {
namespace {

constexpr Token kLargestToken = std::numeric_limits<Token>::max();

Token token_id(const JsonView& id) { return static_cast<Token>(id.integer(0, kLargestToken)); }

/// An added token is a string, or an object that also says how to match it.
std::string content_of(const JsonView& token) {
  return token.raw().is_string() ? token.string() : token["content"].string();
}

class TokenizerParser {
 public:
  explicit TokenizerParser(const TokenizerFiles& files) : files_(files) {}

  TokenizerParts parse() && {
    const JsonView config = document("tokenizer_config.json");
    config["split_special_tokens"].require_off();
    if (!config["add_prefix_space"].is_null()) add_prefix_space_ = config["add_prefix_space"].boolean();
    if (has("tokenizer.json")) {
      read_tokenizer_json(config);
    } else {
      read_vocabulary_and_merges(config);
    }
    index_symbols();
    return std::move(parts_);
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

  void read_tokenizer_json(const JsonView& config) {
    const JsonView root = document("tokenizer.json");
    parts_.normalizer = Normalizer(root["normalizer"]);
    parts_.splitter = WordSplitter(root["pre_tokenizer"], add_prefix_space_);
    const Decoder decoder(root["decoder"], parts_.splitter.is_byte_level());

    const JsonView model = root["model"];
    if (model["type"].string("BPE") != "BPE") model["type"].reject("Pullback supports only BPE");
    for (const auto* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) model[key].require_off();
    read_symbols(model["vocab"], decoder);
    for (const JsonView& added : root["added_tokens"].elements()) add_token(added, token_id(added["id"]));
    read_added_tokens(config, decoder);
    read_merge_list(model["merges"]);
    read_post_processor(root["post_processor"]);

    has_byte_fallback_ = model["byte_fallback"].boolean(false);
    ignore_merges_ = model["ignore_merges"].boolean(false);
    parts_.model.fuse_unknown = model["fuse_unk"].boolean(false);
    if (!model["unk_token"].is_null()) parts_.model.unknown = find_symbol(model["unk_token"].string());
  }

  /// GPT-2's older pair of files.
  void read_vocabulary_and_merges(const JsonView& config) {
    check<ValueError>(
        has("vocab.json") && has("merges.txt"),
        "{} has no tokenizer: it needs tokenizer.json, or vocab.json and merges.txt", files_.folder.native());
    // These files do not say how to split words, so any class but GPT-2's may do it differently.
    const JsonView kind = config["tokenizer_class"];
    if (kind.string("").starts_with("Qwen")) kind.reject("that needs tokenizer.json");
    for (const auto* key : {"add_bos_token", "add_eos_token"}) config[key].require_off();
    const Json byte_level{{"type", "ByteLevel"}};
    parts_.splitter = WordSplitter({byte_level, ""}, add_prefix_space_);
    const Decoder decoder({byte_level, ""}, true);
    read_symbols(document("vocab.json"), decoder);
    const JsonView added = document("added_tokens.json");
    for (const std::string& text : added.keys()) parts_.added[text] = {.id = token_id(added[text])};
    read_added_tokens(config, decoder);
    read_merge_lines();
    check_no_merge_is_missing();
  }

  void read_post_processor(const JsonView& processor) {
    const std::string type = processor.is_null() ? "ByteLevel" : processor["type"].string();
    if (type == "Sequence") {
      for (const JsonView& step : processor["processors"].elements()) read_post_processor(step);
    } else if (type == "TemplateProcessing") {
      std::vector<Token> prefix;
      std::vector<Token>* side = &prefix;
      for (const JsonView& part : processor["single"].elements()) {
        if (part["SpecialToken"].is_null()) {
          if (side != &prefix) part.reject("the text may come only once");
          side = &parts_.suffix;
          continue;
        }
        const JsonView ids = processor["special_tokens"][part["SpecialToken"]["id"].string()]["ids"];
        if (ids.is_null()) ids.reject("must be a list");
        for (const JsonView& id : ids.elements()) {
          if (!parts_.bytes.contains(token_id(id))) id.reject("no token has that id");
          side->push_back(token_id(id));
        }
      }
      parts_.prefix.insert(parts_.prefix.begin(), prefix.begin(), prefix.end());
    } else if (type != "ByteLevel") {  // That one changes only offsets.
      processor["type"].reject("Pullback supports only ByteLevel, TemplateProcessing and Sequence");
    }
  }

  // The vocabulary and the merges have up to a million entries, so a `JsonView` is made only for one that is wrong.
  void read_symbols(const JsonView& symbols, const Decoder& decoder) {
    if (!symbols.raw().is_object() || symbols.raw().empty()) symbols.reject("must hold the vocabulary");
    ids_.reserve(symbols.raw().size());
    parts_.bytes.reserve(symbols.raw().size());
    for (const auto& [symbol, value] : symbols.raw().get_ref<const Json::object_t&>()) {
      const bool is_plain = value.is_number_unsigned() && value.get<uint64_t>() <= kLargestToken;
      const Token id = is_plain ? value.get<Token>() : token_id(symbols[symbol]);
      if (!parts_.bytes.emplace(id, decoder.decode_symbol(symbol)).second) {
        symbols[symbol].reject("another token has that id");
      }
      ids_.emplace(symbol, id);
    }
  }

  void read_merge_list(const JsonView& list) {
    if (!list.raw().is_array()) list.reject("must be a list");
    parts_.model.merges.reserve(list.raw().size());
    const auto text_of = [](const Json& value) -> std::string_view { return value.get_ref<const std::string&>(); };
    for (size_t i = 0; i < list.raw().size(); ++i) {
      const Json& merge = list.raw()[i];
      bool is_added = false;
      if (merge.is_string()) {
        const std::string_view rule = text_of(merge);
        const size_t space = rule.find(' ');
        is_added = space != std::string_view::npos && add_merge(rule.substr(0, space), rule.substr(space + 1));
      } else if (merge.is_array() && merge.size() == 2 && merge[0].is_string() && merge[1].is_string()) {
        is_added = add_merge(text_of(merge[0]), text_of(merge[1]));
      }
      if (!is_added) list.elements()[i].reject("must name two tokens that join into a third");
    }
  }

  void read_merge_lines() {
    const std::string& text = files_.contents.at("merges.txt");
    check<ValueError>(text.find_first_not_of(" \t\n") != std::string::npos, "{} is empty", path_of("merges.txt"));
    std::istringstream lines(text);
    int64_t number = 0;
    for (std::string line; std::getline(lines, line);) {
      if (++number == 1 && line.starts_with("#version")) continue;
      if (!add_merge_line(line)) {
        fail<ValueError>(
            "{}: line {} must name two tokens of vocab.json that join into a third", path_of("merges.txt"), number);
      }
    }
    // Unlike JSON, this file still parses when it is cut short. Only bytes and a few special tokens need no merge.
    const size_t merges = parts_.model.merges.size();
    check<ValueError>(ids_.size() <= 256 + merges + merges / 20 + 64,
                      "{} is truncated: it has {} merges for the {} tokens of vocab.json", path_of("merges.txt"),
                      merges, ids_.size());
  }

  /// Detects a merges.txt that has lost only its last lines. Merges are listed in the order of the tokens that they
  /// make, so if the next token of the vocabulary could be joined from two others, its merge is missing.
  void check_no_merge_is_missing() const {
    const std::pair<const std::string_view, Token>* next = nullptr;
    for (const auto& entry : ids_) {
      const auto& [symbol, id] = entry;
      if (id <= last_merged_ || parts_.bytes.at(id).size() == 1 || parts_.added.contains(symbol)) continue;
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
  bool add_merge_line(std::string_view rule) {
    const auto take_symbol = [&] {
      rule.remove_prefix(std::min(rule.find_first_not_of(" \t"), rule.size()));
      const std::string_view symbol = rule.substr(0, rule.find_first_of(" \t"));
      rule.remove_prefix(symbol.size());
      return symbol;
    };
    const std::string_view left = take_symbol();
    const std::string_view right = take_symbol();
    return left.empty() || (take_symbol().empty() && add_merge(left, right));
  }

  bool add_merge(std::string_view left, std::string_view right) {
    const auto left_id = find_symbol(left);
    const auto right_id = find_symbol(right);
    const auto joined = find_symbol(std::string(left).append(right));
    if (!left_id || !right_id || !joined || left.empty()) return false;
    last_merged_ = std::max(last_merged_, *joined);
    parts_.model.merges.add(*left_id, *right_id, *joined);
    if (right.starts_with(kSpaceMark)) {
      merges_with_space_.set(static_cast<uint8_t>(left.back()));
      // A symbol such as <0x0A> does not end in the byte that it stands for.
      if (left.ends_with('>') && left.find("<0x") != std::string_view::npos) merges_with_space_.set();
    }
    return true;
  }

  std::optional<Token> find_symbol(std::string_view symbol) const {
    const auto found = ids_.find(symbol);
    return found == ids_.end() ? std::nullopt : std::optional(found->second);
  }

  /// Finds the tokens from which words start.
  void index_symbols() {
    BytePairModel& model = parts_.model;
    model.is_byte_level = parts_.splitter.is_byte_level();
    for (int byte = 0; byte < 256; ++byte) {
      if (model.is_byte_level) {
        model.bytes[byte] = find_symbol(spell_byte(byte));
      } else if (has_byte_fallback_) {
        model.bytes[byte] = find_symbol(fmt::format("<0x{:02X}>", byte));
      }
    }
    if (model.is_byte_level && !ignore_merges_) return;
    for (const auto& [symbol, id] : ids_) {
      if (symbol.empty()) continue;
      if (!model.is_byte_level && std::ssize(symbol) == std::max(1, std::countl_one(static_cast<uint8_t>(symbol[0])))) {
        model.characters.emplace(symbol, id);
      }
      if (!ignore_merges_) continue;
      if (auto word = model.is_byte_level ? unspell_bytes(symbol) : std::string(symbol)) {
        model.whole_words.emplace(std::move(*word), id);
      }
    }
    const bool spells_everything =
        std::ranges::all_of(model.bytes, [](const auto& token) { return token.has_value(); });
    if (!ignore_merges_ && spells_everything && model.characters.contains(kSpaceMark)) {
      model.ends_word_before_space = ~merges_with_space_;
    }
  }

  /// Adds the tokens that the smaller files name to those that are known, as `transformers` does.
  void read_added_tokens(const JsonView& config, const Decoder& decoder) {
    const JsonView added = config["added_tokens_decoder"];
    for (const std::string& key : added.keys()) {
      Token id = -1;
      std::from_chars(key.data(), key.data() + key.size(), id);
      if (id < 0) added[key].reject("its key must be a token id");
      add_token(added[key], id);
    }
    add_special_tokens(config);
    add_special_tokens(document("special_tokens_map.json"));
    if (parts_.splitter.is_byte_level()) add_special_token("<|endoftext|>");
    parts_.added.erase("");
    for (const auto& [text, token] : parts_.added) parts_.bytes[token.id] = decoder.decode_added_token(text);
  }

  void add_token(const JsonView& token, Token id) {
    AddedToken& added = parts_.added[content_of(token)] = {.id = id};
    if (token.raw().is_string()) return;
    token["single_word"].require_off();
    added.special = token["special"].boolean(false);
    added.normalized = token["normalized"].boolean(!added.special);
    added.lstrip = token["lstrip"].boolean(false);
    added.rstrip = token["rstrip"].boolean(false);
  }

  void add_special_token(const std::string& text) {
    if (const auto known = parts_.added.find(text); known != parts_.added.end()) {
      known->second.special = true;
    } else if (const auto id = find_symbol(text)) {
      parts_.added[text] = {.id = *id, .special = true};
    }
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
  std::unordered_map<std::string_view, Token> ids_;  ///< The keys view `documents_`.
  std::optional<bool> add_prefix_space_;
  bool has_byte_fallback_ = false;
  bool ignore_merges_ = false;
  std::bitset<256> merges_with_space_;  ///< The last bytes of the symbols that merge with a following `kSpaceMark`.
  Token last_merged_ = -1;              ///< The highest token that a merge makes.
  TokenizerParts parts_;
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

Tokenizer parse_tokenizer(const TokenizerFiles& files) { return Tokenizer(TokenizerParser(files).parse()); }

}  // namespace pullback::apps
