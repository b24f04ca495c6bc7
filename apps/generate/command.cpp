#include "apps/generate/command.h"

#include <iostream>

#include "apps/config/json.h"
#include "apps/data/examples.h"
#include "apps/data/text_file.h"
#include "apps/generate/continuation.h"
#include "apps/models/weight_files.h"
#include "apps/report/console.h"

namespace pullback::apps {
namespace {

void print_text(const GenerateRequest& request, std::string_view prompt, const Tokenizer& tokenizer,
                Continuation& continuation) {
  const bool on_terminal = terminal_width().has_value();
  const auto show = [&](std::string_view text) { print(on_terminal ? io::printable(text) : text); };
  show(prompt);
  io::Utf8Stream stream;
  for (int64_t i = 0; i < request.tokens; ++i) {
    const auto token = continuation.next();
    if (!token) break;
    show(stream.feed(tokenizer.decode(*token)));
  }
  show(stream.finish() + '\n');
}

void print_json(const GenerateRequest& request, std::span<const Token> prompt, const Tokenizer& tokenizer,
                Continuation& continuation) {
  io::Utf8Stream stream;
  const auto line_for = [&](Token token, bool generated) {
    return OrderedJson{{"id", token}, {"text", stream.feed(tokenizer.decode(token))}, {"generated", generated}};
  };
  for (const Token token : prompt) print(line_for(token, false).dump() + '\n');
  for (int64_t i = 0; i < request.tokens; ++i) {
    const auto token = continuation.next();
    if (!token) break;
    OrderedJson line = line_for(*token, true);
    const std::span<const float> logits = continuation.logits();
    for (const Token likely : likeliest_tokens(logits, request.logits))
      line["logits"].push_back({likely, logits[likely]});
    print(line.dump() + '\n');
  }
}

void send(const Json& message) { print(message.dump() + '\n'); }

/// An answer never slides the window, because the model would lose the start of the conversation.
void answer(Continuation& continuation, const ModelDescription& description, int64_t most_tokens) {
  io::Utf8Stream stream;
  bool has_ended = false;
  for (int64_t i = 0; i < most_tokens && !has_ended && continuation.length() <= description.config.context; ++i) {
    const std::optional<Token> token = continuation.next();
    has_ended = !token;
    if (token) send({{"text", stream.feed(description.tokenizer.decode(*token))}});
  }
  send({{"text", stream.finish()}});
  send({{"end", has_ended ? "token" : "length"}});
}

}  // namespace

void run_chat(const GenerateRequest& request) {
  const ModelDescription description = read_named_description(request.model, request.fetched_model);
  LanguageModel model(description.config, description.adapter);
  load_weights(model, description, request.packing);
  Continuation continuation(model, description, request.sampling);
  send({{"ready", true}});
  for (std::string line; std::getline(std::cin, line);) {
    std::vector<Token> prompt = read_rendered_prompt(line, description.tokenizer);
    description.check_tokens(prompt);
    if (std::ssize(prompt) > description.config.context) {
      send({{"error", fmt::format("the chat has {} tokens, and the model takes at most {}", prompt.size(),
                                  description.config.context)}});
      continue;
    }
    continuation.set_prompt(std::move(prompt));
    answer(continuation, description, request.tokens);
  }
}

void run_generate(const GenerateRequest& request) {
  const std::string prompt =
      request.prompt_file.empty() ? request.prompt : read_text_file(request.prompt_file, request.encoding);
  check<ValueError>(io::is_utf8(prompt), "--prompt is not valid UTF-8");
  const ModelDescription description = read_named_description(request.model, request.fetched_model);
  LanguageModel model(description.config, description.adapter);
  load_weights(model, description, request.packing);
  const std::vector<Token> tokens = description.encode(prompt);
  Continuation continuation(model, description, request.sampling);
  continuation.set_prompt(tokens);
  if (request.json) {
    print_json(request, tokens, description.tokenizer, continuation);
  } else {
    print_text(request, prompt, description.tokenizer, continuation);
  }
}

}  // namespace pullback::apps
