#include "pullback/comm/launch.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <sstream>

#include "pullback/base/error.h"
#include "pullback/base/platform/process.h"

namespace pullback::comm {
namespace {

constexpr int kMostRanksPerHost = 1024;

std::string find_mpirun() {
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "/usr/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    for (const char* name : {"/mpirun.openmpi", "/mpirun"}) {
      if (!folder.empty() && access((folder + name).c_str(), X_OK) == 0) return folder + name;
    }
  }
  fail("several ranks need Open MPI's mpirun, which is not on the PATH. On Debian: apt-get install openmpi-bin");
}

}  // namespace

std::vector<std::string> launch_command(const LaunchOptions& options, const std::vector<std::string>& program) {
  check<ValueError>(options.ranks_per_host >= 1 && options.ranks_per_host <= kMostRanksPerHost,
                    "the ranks on a host must number from 1 to {}, got {}", kMostRanksPerHost, options.ranks_per_host);
  // Ranks stay unbound, and each takes its share of the cores for its threads.
  std::vector<std::string> command{find_mpirun(), "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"};
  const auto add = [&](std::initializer_list<std::string> words) { command.insert(command.end(), words); };
  // Each option must suit Open MPI 4 and 5. Both refuse an unknown flag or component, but not an unknown parameter.
  if (options.quiet) add({"--mca", "orte_execute_quiet", "1"});
  if (options.hosts.empty() && options.host_file.empty()) {
    // Open MPI 4 otherwise insists on finding ssh, and spends a quarter of a second looking for network cards.
    add({"-n", std::to_string(options.ranks_per_host), "-x", "OMPI_MCA_pml=ob1", "--mca", "plm", "^rsh,slurm"});
    // TCP is used only if shared memory is not available, and then over the loopback interface.
    add({"-x", "OMPI_MCA_btl_tcp_if_include=lo"});
  } else {
    add({"--map-by", fmt::format("ppr:{}:node", options.ranks_per_host)});
    if (!options.host_file.empty()) add({"--hostfile", options.host_file});
    if (!options.hosts.empty()) add({"--host", fmt::format("{}", fmt::join(options.hosts, ","))});
    for (const char* name : {"OMP_NUM_THREADS", "PYTHONPATH", "MASTER_ADDR", "MASTER_PORT", "TORCH_DISTRIBUTED_DEBUG",
                             "PULLBACK_COLLECTIVES"}) {
      if (std::getenv(name) != nullptr) add({"-x", name});
    }
  }
  // To mpirun, a colon among the arguments starts another program.
  check<ValueError>(
      std::ranges::find(program, ":") == program.end(), "an argument that is just ':' cannot be passed to ranks");
  command.insert(command.end(), program.begin(), program.end());
  return command;
}

void launch(const LaunchOptions& options, const std::vector<std::string>& program) {
  std::vector<std::string> command = launch_command(options, program);
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  execv(words[0], words.data());
  fail("cannot start {}: {}", command[0], std::strerror(errno));
}

void end_with_launcher() { pullback::detail::die_with_parent(); }

}  // namespace pullback::comm
