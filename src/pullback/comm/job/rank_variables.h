// torchrun's environment variables, such as RANK, from those of mpirun or srun.
#pragma once

#include <map>
#include <string>

namespace pullback::comm::job {

/// Where a rank is in its job. The default is that of a single process.
struct RankPlace {
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  int local_size = 1;
  int host = 0;
  int hosts = 1;
};

/// The place that mpirun or srun has given this process, if either has.
RankPlace launched_place();

/// The variables to set. Those of the whole job, such as MASTER_ADDR, are left out if they have values already.
std::map<std::string, std::string> rank_variables(const RankPlace& place);

/// Whether srun has started this process without the means for MPI to find the other ranks.
bool lacks_slurm_mpi();

}  // namespace pullback::comm::job
