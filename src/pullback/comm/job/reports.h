// Finding the supervisors' reports in mpirun's standard error.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pullback/comm/job/protocol.h"

namespace pullback::comm::job {

struct Report {
  Event event;
  int rank;
  int number;
};

class ReportFilter {
 public:
  struct Piece {
    std::string text;  ///< Without the reports, and without mpirun's notices that it forwards a signal.
    std::vector<Report> reports;
  };

  /// If the text ends in what may be the start of a report, that part is kept for the next call.
  Piece split(std::string_view text);

 private:
  std::string unfinished_;
};

}  // namespace pullback::comm::job
