// Turns the adapter's flags into its configuration.
#pragma once

#include "apps/models/model_folder.h"
#include "apps/run/run_record.h"

namespace pullback::apps {

/// Gives `description` a new adapter if the run has --lora. If it has an adapter already, the flags must agree with
/// that, except for the dropout, which they may change.
void choose_adapter(ModelDescription& description, const RunRecord& record);

}  // namespace pullback::apps
