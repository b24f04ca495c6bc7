#include "apps/report/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "apps/text/utf8.h"
#include "pullback/base/error.h"

namespace pullback::apps {

void print(std::string_view text) {
  if (text.empty()) return;
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail<IoError>("cannot write to standard output: {}", std::strerror(errno));
  }
}

void inform(std::string_view text) {
  if (text.empty()) return;
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

std::optional<int> terminal_width() {
  const char* kind = std::getenv("TERM");
  winsize size{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || (kind != nullptr && std::strcmp(kind, "dumb") == 0)) {
    return std::nullopt;
  }
  return size.ws_col > 0 ? size.ws_col : 80;
}

std::string printable(std::string_view bytes) {
  Utf8Stream stream;
  std::string text = stream.feed(bytes);
  text += stream.finish();

  std::string shown;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    const bool ascii_control = (byte < 0x20 && byte != '\n' && byte != '\t') || byte == 0x7F;
    const bool latin1_control = byte == 0xC2 && static_cast<uint8_t>(text[i + 1]) < 0xA0;
    shown += ascii_control || latin1_control ? kReplacementCharacter : std::string_view(&text[i], 1);
    if (latin1_control) ++i;
  }
  return shown;
}

std::string with_commas(int64_t count) {
  return count < 1000 ? std::to_string(count) : fmt::format("{},{:03}", with_commas(count / 1000), count % 1000);
}

}  // namespace pullback::apps
