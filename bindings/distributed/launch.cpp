// Starting the ranks of a job, and being one.
#include "pullback/comm/launch.h"

#include <nanobind/stl/map.h>

#include "bindings/casters.h"
#include "bindings/distributed/distributed.h"
#include "pullback/comm/job/command.h"
#include "pullback/comm/job/rank_variables.h"
#include "pullback/comm/transport.h"

namespace pullback::python {

void bind_launch(nb::module_& module) {
  // Arguments come as bytes, because they need not be UTF-8.
  module.def("launch", [](int ranks, const std::vector<std::string>& hosts, const std::string& host_file,
                          int max_restarts, double shutdown_timeout, double start_timeout, const nb::list& program) {
    std::vector<std::string> words;
    for (const nb::handle word : program) words.emplace_back(nb::cast<nb::bytes>(word).c_str());
    comm::launch(
        {.ranks_per_host = ranks,
         .hosts = hosts,
         .host_file = host_file,
         .max_restarts = max_restarts,
         .shutdown_timeout = shutdown_timeout,
         .start_timeout = start_timeout},
        words);
  });
  module.def("mpirun_command", [](int ranks, const std::vector<std::string>& program) {
    return comm::job::mpirun_command({.ranks_per_host = ranks}, program);
  });
  module.def("launched_variables", [] { return comm::job::rank_variables(comm::job::launched_place()); });
  module.def("local_variables", [](int rank, int size) {
    return comm::job::rank_variables({.rank = rank, .size = size, .local_rank = rank, .local_size = size});
  });
  module.def("is_launched", comm::is_launched);
  module.def("is_supervised", comm::is_supervised);
  module.def("join_job", comm::detail::join_job);
  module.def("end_with_launcher", comm::end_with_launcher);
}

}  // namespace pullback::python
