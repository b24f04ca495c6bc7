#include "pullback/comm/job/command.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "pullback/base/error.h"
#include "pullback/comm/job/protocol.h"

namespace pullback::comm::job {
namespace {

constexpr int kMostRanksPerHost = 1024;
/// The variables that start with one of these reach other hosts too.
constexpr std::array kForwardedVariables{
    "PULLBACK_", "OMP_", "PYTHONPATH=", "MASTER_ADDR=", "MASTER_PORT=", "TORCH_DISTRIBUTED_DEBUG="};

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

std::string find_supervisor() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&find_supervisor), &library);
  const auto path = std::filesystem::weakly_canonical(library.dli_fname).replace_filename("pullback-supervisor");
  check<IoError>(access(path.c_str(), X_OK) == 0, "cannot run {}, which is installed with the library", path.native());
  return path;
}

std::vector<std::string> own_variables() {
  std::vector<std::string> variables;
  for (char** each = environ; *each != nullptr; ++each) variables.emplace_back(*each);
  return variables;
}

/// The host of rank 0, without the user or the slots that may be written with it.
std::string first_host(const LaunchOptions& options) {
  std::string host = options.hosts.empty() ? "" : options.hosts[0].substr(0, options.hosts[0].find(':'));
  std::ifstream file(options.host_file);
  for (std::string line; host.empty() && std::getline(file, line);)
    std::istringstream(line.substr(0, line.find('#'))) >> host;
  return host.substr(host.find('@') + 1);
}

/// The width of the terminal that shows the output, 0 if it has none, or -1 if there is no terminal.
int terminal_columns() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 ? size.ws_col : -1;
}

}  // namespace

bool spans_hosts(const LaunchOptions& options) { return !options.hosts.empty() || !options.host_file.empty(); }

bool needs_mpirun(const LaunchOptions& options) { return options.ranks_per_host != 1 || spans_hosts(options); }

std::vector<std::string> mpirun_command(const LaunchOptions& options, const std::vector<std::string>& program) {
  check<ValueError>(options.ranks_per_host >= 1 && options.ranks_per_host <= kMostRanksPerHost,
                    "the ranks on a host must number from 1 to {}, got {}", kMostRanksPerHost, options.ranks_per_host);
  // Ranks stay unbound, and each takes its share of the cores for its threads.
  std::vector<std::string> command{find_mpirun(), "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"};
  const auto add = [&](std::initializer_list<std::string> words) { command.insert(command.end(), words); };
  // Each option must suit Open MPI 4 and 5. Both refuse an unknown flag or component, but not an unknown parameter.
  if (!spans_hosts(options)) {
    // Open MPI 4 otherwise insists on finding ssh, and spends a quarter of a second looking for network cards.
    add({"-n", std::to_string(options.ranks_per_host), "-x", "OMPI_MCA_pml=ob1", "--mca", "plm", "^rsh,slurm"});
    // TCP is used only if shared memory is not available, and then over the loopback interface.
    add({"-x", "OMPI_MCA_btl_tcp_if_include=lo"});
    // mpirun would otherwise want to use the other nodes of the allocation.
    if (std::getenv("SLURM_JOB_ID") != nullptr) add({"--mca", "ras", "^slurm"});
  } else {
    add({"--map-by", fmt::format("ppr:{}:node", options.ranks_per_host)});
    if (!options.host_file.empty()) add({"--hostfile", options.host_file});
    if (!options.hosts.empty()) add({"--host", fmt::format("{}", fmt::join(options.hosts, ","))});
    for (const std::string& variable : own_variables()) {
      if (std::ranges::any_of(kForwardedVariables, [&](const char* start) { return variable.starts_with(start); }))
        add({"-x", variable.substr(0, variable.find('='))});
    }
    if (std::getenv("MASTER_ADDR") == nullptr) add({"-x", "MASTER_ADDR=" + first_host(options)});
  }
  // To mpirun, a colon among the arguments starts another program.
  check<ValueError>(
      std::ranges::find(program, ":") == program.end(), "an argument that is just ':' cannot be passed to ranks");
  command.insert(command.end(), program.begin(), program.end());
  return command;
}

Command job_command(const LaunchOptions& options, const std::vector<std::string>& program, const std::string& name,
                    int restart) {
  Command command{{find_supervisor(), name, std::to_string(restart), std::to_string(options.max_restarts),
                   std::to_string(terminal_columns())},
                  own_variables()};
  command.words.insert(command.words.end(), program.begin(), program.end());
  if (!needs_mpirun(options)) return command;
  command.words = mpirun_command(options, command.words);
  for (const char* version : {"OMPI", "PRTE"}) {
    const auto set = [&](std::string_view parameter, std::string_view value, bool replaces) {
      const std::string variable = fmt::format("{}_MCA_{}", version, parameter);
      if (!replaces && std::getenv(variable.c_str()) != nullptr) return;
      std::erase_if(command.variables, [&](const std::string& each) { return each.starts_with(variable + '='); });
      command.variables.push_back(fmt::format("{}={}", variable, value));
    };
    set("ess_base_forward_signals", kForwardedSignals, true);
    if (options.max_restarts > 0 && spans_hosts(options)) {
      // A job that can restart gives up on a silent host after a minute, not after eight.
      set("oob_tcp_keepalive_time", "30", false);
      set("oob_tcp_keepalive_intvl", "5", false);
      set("oob_tcp_keepalive_probes", "6", false);
    }
  }
  return command;
}

}  // namespace pullback::comm::job
