#include "pullback/comm/job/reports.h"

#include <algorithm>
#include <cctype>
#include <sstream>
#include <utility>

namespace pullback::comm::job {
namespace {

constexpr size_t kLongestReport = 64;

/// Removes each "mpirun: Forwarding signal 23 to job", whatever mpirun's name is.
void remove_notices(std::string& text) {
  constexpr std::string_view kMiddle = ": Forwarding signal ", kEnd = " to job\n";
  for (size_t at = 0; (at = text.find(kMiddle, at)) != std::string::npos;) {
    const size_t end = text.find_first_not_of("0123456789", at + kMiddle.size());
    if (end == std::string::npos || text.compare(end, kEnd.size(), kEnd) != 0) {
      at += kMiddle.size();
      continue;
    }
    while (at > 0 && (std::isalnum(static_cast<unsigned char>(text[at - 1])) != 0 || text[at - 1] == '.')) --at;
    text.erase(at, end + kEnd.size() - at);
  }
}

}  // namespace

ReportFilter::Piece ReportFilter::split(std::string_view text) {
  const std::string whole = std::exchange(unfinished_, {}).append(text);
  Piece piece;
  for (std::string_view rest = whole; !rest.empty();) {
    const size_t end = rest.substr(0, kLongestReport).find('\n');
    const bool may_be_report = kReportPrefix.starts_with(rest.substr(0, kReportPrefix.size()));
    if (may_be_report && end == std::string_view::npos && rest.size() < kLongestReport) {
      unfinished_ = rest;
      break;
    }
    if (may_be_report && end != std::string_view::npos) {
      std::istringstream words(std::string(rest.substr(kReportPrefix.size(), end - kReportPrefix.size())));
      char event = 0;
      if (int rank = 0, number = 0; words >> event >> rank >> number && words.eof()) {
        piece.reports.push_back({static_cast<Event>(event), rank, number});
        rest.remove_prefix(end + 1);
        continue;
      }
    }
    const size_t plain = std::min(rest.find(kReportPrefix[0], 1), rest.size());
    piece.text += rest.substr(0, plain);
    rest.remove_prefix(plain);
  }
  remove_notices(piece.text);
  return piece;
}

}  // namespace pullback::comm::job
