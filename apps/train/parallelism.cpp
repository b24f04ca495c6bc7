#include "apps/train/parallelism.h"

#include <fmt/format.h>

#include <algorithm>

namespace pullback::apps {

std::string Parallelism::flags() const {
  std::string text;
  for (const auto& [name, count] : {std::pair{"data", data}, {"tensor", tensor}, {"pipeline", pipeline}}) {
    if (count > 1) text += fmt::format(" --{}-parallel {}", name, count);
  }
  if (shard) text += " --shard";
  if (schedule != Parallelism().schedule) text += " --schedule " + schedule;
  if (microbatches) text += fmt::format(" --microbatches {}", *microbatches);
  return text;
}

pipelining::Schedule Parallelism::first_schedule(const TrainSettings& settings) const {
  const int64_t most = std::max<int64_t>(settings.batch / data, 1);
  const int count = microbatches.value_or(pipeline == 1 ? 1 : static_cast<int>(std::min<int64_t>(2 * pipeline, most)));
  const auto names = pipelining::schedule_names();
  if (schedule == kAutomaticSchedule) return pipelining::make_schedule("zb-h1", pipeline, count);
  if (std::ranges::find(names, schedule) != names.end()) return pipelining::make_schedule(schedule, pipeline, count);
  check<UsageError>(std::filesystem::exists(schedule), "--schedule is {}, but must be a CSV file, {} or one of {}",
                    schedule, kAutomaticSchedule, fmt::to_string(fmt::join(names, ", ")));
  pipelining::Schedule own = pipelining::load_schedule(schedule);
  check<UsageError>(
      std::ssize(own.ranks) == pipeline && microbatches.value_or(own.microbatches) == own.microbatches,
      "{} is for --pipeline-parallel {} and --microbatches {}", schedule, own.ranks.size(), own.microbatches);
  check<UsageError>(!pipelining::is_forward_only(own), "{} has no backward passes", schedule);
  return own;
}

void Parallelism::check_fits(const ModelConfig& config, const TrainSettings& settings) const {
  check<UsageError>(tensor <= std::min(config.key_heads, config.hidden),
                    "--tensor-parallel is {}, but the model has only {} heads of keys and {} hidden units to share",
                    tensor, config.key_heads, config.hidden);
  const int64_t pieces = int64_t{data} * first_schedule(settings).microbatches;
  check<UsageError>(
      settings.batch >= pieces, "--batch is {}, but --data-parallel times --microbatches cuts it into {} pieces",
      settings.batch, pieces);
}

}  // namespace pullback::apps
