#include "pullback/comm/job/rank_variables.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <string>

#include "pullback/comm/job/protocol.h"

namespace pullback::comm::job {
namespace {

bool is_set(const char* name) { return std::getenv(name) != nullptr; }

std::string variable_or(const char* name, const char* otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? text : otherwise;
}

int index_in(const char* name) { return std::atoi(variable_or(name, "0").c_str()); }
int count_in(const char* name) { return std::max(index_in(name), 1); }

/// Within a step of Slurm's, mpirun may have started ranks of its own.
bool is_under_srun() { return is_set("SLURM_STEP_NUM_TASKS") && !is_set("OMPI_COMM_WORLD_SIZE"); }

/// Slurm writes "2(x3),1" for three nodes with two tasks each, and a fourth with one.
int tasks_on_node(int node) {
  std::istringstream runs(variable_or("SLURM_STEP_TASKS_PER_NODE", ""));
  for (std::string run; std::getline(runs, run, ',');) {
    const size_t times = run.find('x');
    node -= times == std::string::npos ? 1 : std::atoi(run.c_str() + times + 1);
    if (node < 0) return std::atoi(run.c_str());
  }
  return 1;
}

/// The first of a list such as "rack[2-3]-node[07-09,12],other", which is rack2-node07.
std::string first_node(const std::string& list) {
  std::string name;
  for (size_t at = 0; at < list.size() && list[at] != ','; ++at) {
    if (list[at] == '[') {
      name += list.substr(at + 1, list.find_first_of("-,]", at) - at - 1);
      at = std::min(list.find(']', at), list.size());
    } else {
      name += list[at];
    }
  }
  return name;
}

}  // namespace

RankPlace launched_place() {
  if (is_under_srun()) {
    const int node = index_in("SLURM_NODEID");
    return {.rank = index_in("SLURM_PROCID"),
            .size = count_in("SLURM_STEP_NUM_TASKS"),
            .local_rank = index_in("SLURM_LOCALID"),
            .local_size = tasks_on_node(node),
            .host = node,
            .hosts = count_in("SLURM_STEP_NUM_NODES")};
  }
  RankPlace place{
      .rank = index_in("OMPI_COMM_WORLD_RANK"),
      .size = count_in("OMPI_COMM_WORLD_SIZE"),
      .local_rank = index_in("OMPI_COMM_WORLD_LOCAL_RANK"),
      .local_size = count_in("OMPI_COMM_WORLD_LOCAL_SIZE")};
  // mpirun does not number the hosts. They are taken to have equally many ranks, dealt in blocks or else in turn.
  place.hosts = (place.size + place.local_size - 1) / place.local_size;
  const bool is_in_block = place.rank % place.local_size == place.local_rank;
  place.host = is_in_block ? place.rank / place.local_size : place.rank % place.hosts;
  return place;
}

std::map<std::string, std::string> rank_variables(const RankPlace& place) {
  std::map<std::string, std::string> variables;
  const auto set = [&](const char* name, int value) { variables[name] = std::to_string(value); };
  set("RANK", place.rank);
  set("WORLD_SIZE", place.size);
  set("ROLE_RANK", place.rank);
  set("ROLE_WORLD_SIZE", place.size);
  set("LOCAL_RANK", place.local_rank);
  set("LOCAL_WORLD_SIZE", place.local_size);
  set("GROUP_RANK", place.host);
  set("GROUP_WORLD_SIZE", place.hosts);

  const auto suggest = [&](const char* name, const std::string& value) {
    if (!is_set(name)) variables[name] = value;
  };
  const bool spans_nodes = is_under_srun() && place.hosts > 1;
  suggest("MASTER_ADDR", spans_nodes ? first_node(variable_or("SLURM_STEP_NODELIST", "")) : "127.0.0.1");
  suggest("MASTER_PORT", "29500");
  suggest("ROLE_NAME", "default");
  suggest(kRestartCountVariable, variable_or("SLURM_RESTART_COUNT", "0"));
  suggest("TORCHELASTIC_MAX_RESTARTS", "0");
  suggest("TORCHELASTIC_RUN_ID", variable_or("SLURM_JOB_ID", "none"));
  suggest("TORCHELASTIC_USE_AGENT_STORE", "False");
  return variables;
}

bool lacks_slurm_mpi() { return is_under_srun() && !is_set("PMIX_RANK") && !is_set("PMI_RANK"); }

}  // namespace pullback::comm::job
