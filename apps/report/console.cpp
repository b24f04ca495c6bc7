#include "apps/report/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "pullback/pullback.h"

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

std::string with_commas(int64_t count) {
  return count < 1000 ? std::to_string(count) : fmt::format("{},{:03}", with_commas(count / 1000), count % 1000);
}

}  // namespace pullback::apps
