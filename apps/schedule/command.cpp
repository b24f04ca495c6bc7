#include "apps/schedule/command.h"

#include <algorithm>
#include <array>

#include "apps/report/console.h"
#include "pullback/pullback.h"

namespace pullback::apps {
namespace {

/// In the order of `Placement`.
constexpr std::array<std::string_view, 3> kAutomaticNames = {"auto", "auto-looped", "auto-v"};
constexpr std::string_view kUsersName = "csv";

/// The pipeline that every row of the table is for.
class Comparison {
 public:
  Comparison(const ScheduleRequest& request, int ranks, int microbatches)
      : request_(request),
        ranks_(ranks),
        microbatches_(microbatches),
        memory_limit_(request.memory_limit.value_or(ranks)) {
    pipelining::check_size(ranks, ranks * std::max(2, request.looped_stages_per_rank), microbatches);
  }

  pipelining::Schedule build(std::string_view name) const {
    using pipelining::Placement;
    const auto automatic = std::ranges::find(kAutomaticNames, name);
    const bool is_builtin = automatic == kAutomaticNames.end();
    const Placement placement =
        is_builtin ? pipelining::placement_of(name) : static_cast<Placement>(automatic - kAutomaticNames.begin());
    const int per_rank =
        placement == Placement::looped ? request_.looped_stages_per_rank
        : placement == Placement::v
            ? 2
            : 1;
    if (is_builtin) return pipelining::make_schedule(name, ranks_, microbatches_, per_rank);
    return pipelining::automatic_schedule(ranks_, microbatches_, costs(ranks_ * per_rank), memory_limit_, placement);
  }

  pipelining::Prediction predict(const pipelining::Schedule& schedule) const {
    return simulate(schedule, costs(schedule.stages));
  }

  bool fits(const pipelining::Prediction& prediction) const {
    return pipelining::is_within(prediction.peak_memory, memory_limit_);
  }

  std::string heading() const {
    return fmt::format(
        "ranks {}, microbatches {}, memory limit {:g}\n\n{:<16}  {:>6}  {:>11}  {:>11}  {:>6}  {:>16}\n", ranks_,
        microbatches_, memory_limit_, "schedule", "stages", "step time", "overlapped", "bubble", "peak activations");
  }

  std::string row(std::string_view name, int stages, const pipelining::Prediction& prediction) const {
    return fmt::format(
        "{:<16}  {:>6}  {:>11g}  {:>11g}  {:>5.2f}%  {:>16g}{}\n", name, stages, prediction.step_time, prediction.cost,
        100 * prediction.bubble, prediction.peak_memory, fits(prediction) ? "" : "  over the limit");
  }

  std::string picture(std::string_view name, const pipelining::Schedule& schedule) const {
    const pipelining::Prediction prediction = predict(schedule);
    return to_svg(prediction.timeline,
                  fmt::format("{}: step time {:g}, bubble {:.1f}%, peak activations {:g}", name, prediction.step_time,
                              100 * prediction.bubble, prediction.peak_memory));
  }

 private:
  pipelining::Costs costs(int stages) const {
    return uniform_costs(ranks_, stages, request_.per_rank, request_.transfer);
  }

  const ScheduleRequest& request_;
  int ranks_;
  int microbatches_;
  double memory_limit_;
};

Comparison comparison_for(const ScheduleRequest& request, const std::optional<pipelining::Schedule>& users) {
  if (!users) {
    const int ranks = request.ranks.value_or(4);
    return {request, ranks, request.microbatches.value_or(2 * ranks)};
  }
  const auto agreed = [&](std::string_view what, std::optional<int> flag, int found) {
    check<ValueError>(flag.value_or(found) == found, "--{0} is {1}, but {2} is for {3}; leave the flag out", what,
                      flag.value_or(found), request.csv.native(), found);
    return found;
  };
  return {request, agreed("ranks", request.ranks, static_cast<int>(users->ranks.size())),
          agreed("microbatches", request.microbatches, users->microbatches)};
}

}  // namespace

std::vector<std::string> comparable_schedules() {
  std::vector<std::string> names(pipelining::schedule_names().begin(), pipelining::schedule_names().end());
  names.insert(names.end(), kAutomaticNames.begin(), kAutomaticNames.end());
  return names;
}

void run_schedule(const ScheduleRequest& request) {
  std::optional<pipelining::Schedule> users;
  std::vector<std::string> names = comparable_schedules();
  if (!request.csv.empty()) {
    users = pipelining::load_schedule(request.csv);
    names.emplace_back(kUsersName);
  }
  const Comparison comparison = comparison_for(request, users);
  const std::string_view wanted = request.chosen.empty() && users ? kUsersName : request.chosen;

  // A long schedule takes hundreds of megabytes, so only the chosen one is kept.
  struct Choice {
    std::string_view name;
    pipelining::Schedule schedule;
    double step_time;
  };
  std::optional<Choice> choice;
  print(comparison.heading());
  for (const std::string& name : names) {
    pipelining::Schedule schedule = name == kUsersName ? *users : comparison.build(name);
    const pipelining::Prediction prediction = comparison.predict(schedule);
    print(comparison.row(name, schedule.stages, prediction));
    const bool is_fastest =
        comparison.fits(prediction) && !(choice && pipelining::is_within(choice->step_time, prediction.step_time));
    if (wanted.empty() ? is_fastest : name == wanted) choice = Choice{name, std::move(schedule), prediction.step_time};
  }

  const auto save = [&](const std::filesystem::path& path, std::string_view contents) {
    io::replace_file(path, contents);
    print(fmt::format("Wrote {} to {}\n", choice->name, io::printable(path.native())));
  };
  if (!request.svg.empty()) save(request.svg, comparison.picture(choice->name, choice->schedule));
  if (!request.save_csv.empty()) save(request.save_csv, to_csv(choice->schedule));
}

}  // namespace pullback::apps
