// The losses of a run as a picture.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "apps/report/step_log.h"

namespace pullback::apps {

/// An SVG document of bounded size, with an axis from step 0 to `steps`. `title` may be any bytes.
std::string draw_loss_curve(std::span<const StepRecord> records, int64_t steps, std::string_view title);

}  // namespace pullback::apps
