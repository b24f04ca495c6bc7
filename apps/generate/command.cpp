#include "apps/generate/command.h"

#include "apps/generate/continuation.h"
#include "apps/report/console.h"
#include "apps/text/json.h"
#include "apps/text/text_file.h"
#include "apps/text/utf8.h"

namespace pullback::apps {
namespace {

void print_text(const GenerateRequest& request, std::string_view prompt, const Tokenizer& tokenizer,
                Continuation& continuation) {
  const bool on_terminal = terminal_width().has_value();
  const auto show = [&](std::string_view text) { print(on_terminal ? printable(text) : text); };
  show(prompt);
  Utf8Stream stream;
  for (int64_t i = 0; i < request.tokens; ++i) {
    const auto token = continuation.next();
    if (!token) break;
    show(stream.feed(tokenizer.decode(*token)));
  }
  show(stream.finish() + '\n');
}

std::string format_logits(std::span<const float> logits, int64_t count) {
  std::string pairs;
  for (const Token token : likeliest_tokens(logits, count)) {
    pairs += fmt::format("{}[{}, {}]", pairs.empty() ? "" : ", ", token, logits[token]);
  }
  return count > 0 ? fmt::format(R"(, "logits": [{}])", pairs) : "";
}

void print_json(const GenerateRequest& request, std::span<const Token> prompt, const Tokenizer& tokenizer,
                Continuation& continuation) {
  Utf8Stream stream;
  const auto show = [&](Token token, bool generated, std::string_view logits) {
    print(fmt::format("{{\"id\": {}, \"text\": {}, \"generated\": {}{}}}\n", token,
                      json_string(stream.feed(tokenizer.decode(token))), generated, logits));
  };
  for (const Token token : prompt) show(token, false, "");
  for (int64_t i = 0; i < request.tokens; ++i) {
    const auto token = continuation.next();
    if (!token) break;
    show(*token, true, format_logits(continuation.logits(), request.logits));
  }
}

}  // namespace

void run_generate(const GenerateRequest& request) {
  const std::string prompt = request.prompt_file.empty() ? request.prompt : read_text(request.prompt_file);
  check<ValueError>(is_utf8(prompt), "--prompt is not valid UTF-8");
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
