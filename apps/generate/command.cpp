#include "apps/generate/command.h"

#include "apps/config/json.h"
#include "apps/data/text_file.h"
#include "apps/generate/continuation.h"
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
  const auto describe = [&](Token token, bool generated) {
    return OrderedJson{{"id", token}, {"text", stream.feed(tokenizer.decode(token))}, {"generated", generated}};
  };
  for (const Token token : prompt) print(describe(token, false).dump() + '\n');
  for (int64_t i = 0; i < request.tokens; ++i) {
    const auto token = continuation.next();
    if (!token) break;
    OrderedJson line = describe(*token, true);
    const std::span<const float> logits = continuation.logits();
    for (const Token likely : likeliest_tokens(logits, request.logits))
      line["logits"].push_back({likely, logits[likely]});
    print(line.dump() + '\n');
  }
}

}  // namespace

void run_generate(const GenerateRequest& request) {
  const std::string prompt =
      request.prompt_file.empty() ? request.prompt : read_text_file(request.prompt_file, request.encoding);
  check<ValueError>(io::is_utf8(prompt), "--prompt is not valid UTF-8");
  const ModelDescription description = read_description(request.model);
  Gpt2 model(description.config);
  load_weights(request.model, model);
  model.eval();

  const std::vector<Token> tokens = description.encode(prompt);
  Continuation continuation(model, description, tokens, request.sampling);
  if (request.json) {
    print_json(request, tokens, description.tokenizer, continuation);
  } else {
    print_text(request, prompt, description.tokenizer, continuation);
  }
}

}  // namespace pullback::apps
