// Pictures of a step, measured or predicted. Both count time from the step's first pass.
#pragma once

#include <string>
#include <string_view>

#include "pullback/distributed/pipelining/schedule/schedule.h"

namespace pullback::pipelining {

/// From the start of the first pass to the end of the last; 1 if no time passes.
double duration_of(const Timeline& timeline);

/// A row for each rank, and a box with its microbatch for each pass. `title` is plain text. So that the file stays
/// small, passes that end within a pixel of the last one drawn are left out, and at most 64 ranks are shown, evenly
/// spaced.
std::string to_svg(const Timeline& timeline, std::string_view title);

/// Chrome's trace JSON, for ui.perfetto.dev, with a track for each rank.
std::string to_perfetto(const Timeline& timeline);

}  // namespace pullback::pipelining
