#include "pullback/base/platform/process.h"

#include <fmt/format.h>
#include <sys/prctl.h>

#include <csignal>
#include <fstream>

namespace pullback::detail {

std::filesystem::path own_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

void die_with_parent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

bool has_ended(int process) {
  std::string status;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", process)), status);
  // The state follows the program's name, which is in brackets. Z means that only the exit status is left.
  return status.empty() || status.compare(status.rfind(')'), 3, ") Z") == 0;
}

std::string processor_name() {
  std::ifstream processors("/proc/cpuinfo");
  for (std::string line; std::getline(processors, line);) {
    if (const size_t colon = line.find(": "); line.starts_with("model name") && colon != std::string::npos)
      return line.substr(colon + 2);
  }
  return "unknown";
}

}  // namespace pullback::detail
