#include "apps/train/training_loop.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "apps/report/loss_curve.h"
#include "apps/report/progress.h"
#include "apps/train/interrupt.h"

namespace pullback::apps {
namespace {

constexpr std::chrono::minutes kLongestBetweenCheckpoints{15};

class TrainingLoop {
 public:
  TrainingLoop(Trainer& trainer, const TrainSettings& settings, RunFolder& folder, const RunStart& start)
      : trainer_(trainer),
        settings_(settings),
        folder_(folder),
        pretrained_(start.pretrained),
        saved_(start.checkpoint),
        step_(saved_.value_or(0)),
        progress_(step_, settings.steps) {}

  RunOutcome run() {
    std::vector<StepRecord> records = records_so_far();
    std::optional<double> validation_loss = records.empty() ? std::nullopt : records.back().validation_loss;
    if (is_main_rank()) log_.emplace(folder_.log_file(), std::move(records));
    while (step_ < settings_.steps && !interrupted()) {
      ++step_;
      const UpdateRecord update = trainer_.update(step_);
      progress_.update(step_, update);
      validation_loss = validate_if_due();
      if (log_) log_->append({step_, update, validation_loss});
      if (is_multiple(settings_.save_every) || is_time_to_save()) save();
    }
    save();
    const bool complete = step_ == settings_.steps && (validation_loss || !trainer_.has_held_out());
    return {step_, complete ? 0 : signal_, complete ? validation_loss : std::nullopt};
  }

  int64_t step() const { return step_; }
  std::string what_remains() const {
    if (saved_) return fmt::format("{} keeps the checkpoint of step {}", folder_.path().native(), *saved_);
    if (!folder_.keeps_earlier_run()) return "no checkpoint was saved";
    return fmt::format("no checkpoint was saved, and {} keeps the earlier run", folder_.path().native());
  }

 private:
  /// A signal reaches the ranks at different times, but they must stop at the same point.
  bool interrupted() {
    const Tensor signal = full({}, interrupts_.signal());
    distributed::all_reduce(signal, distributed::ReduceOp::max);
    signal_ = static_cast<int>(signal.item<int64_t>());
    return signal_ != 0;
  }
  /// The ranks' clocks differ, but they must save at the same step.
  bool is_time_to_save() const {
    const Tensor is_due = full({}, std::chrono::steady_clock::now() - saved_at_ >= kLongestBetweenCheckpoints);
    distributed::all_reduce(is_due, distributed::ReduceOp::max);
    return is_due.item<bool>();
  }

  bool is_multiple(int64_t period) const { return period > 0 && step_ % period == 0; }

  /// Reads the log up to the current step. If that step's validation is due but has not finished, it runs now.
  std::vector<StepRecord> records_so_far() {
    std::vector<StepRecord> records = read_step_log(folder_.log_file(), step_);
    if (records.empty() || records.back().step != step_) records.push_back({.step = step_});
    StepRecord& last = records.back();
    if (!last.validation_loss) last.validation_loss = validate_if_due();
    if (!last.update && !last.validation_loss) records.pop_back();
    return records;
  }

  std::optional<double> validate_if_due() {
    if (!trainer_.has_held_out()) return std::nullopt;
    const bool is_last = step_ == settings_.steps;
    if (!is_last && !(step_ == 0 ? pretrained_ : is_multiple(settings_.eval_every))) return std::nullopt;
    // Runs are compared by their first and last validations, so those two may read as many batches as there are steps.
    const int64_t batches = std::max(settings_.eval_batches, is_last || step_ == 0 ? settings_.steps : 0);
    const auto loss = trainer_.validate(batches, [&] { return interrupted(); });
    if (loss && !is_last)
      progress_.note(fmt::format("step {}/{}  held-out loss {:.4f}", step_, settings_.steps, *loss));
    return loss;
  }

  void save() {
    if (saved_ != step_) {
      if (log_) log_->sync();
      trainer_.save(folder_, step_);
      saved_ = step_;
      saved_at_ = std::chrono::steady_clock::now();
    }
    if (log_)
      io::replace_file(
          folder_.curve_file(), draw_loss_curve(log_->records(), settings_.steps, folder_.path().native()));
  }

  Trainer& trainer_;
  const TrainSettings& settings_;
  RunFolder& folder_;
  bool pretrained_;
  std::optional<int64_t> saved_;
  std::chrono::steady_clock::time_point saved_at_ = std::chrono::steady_clock::now();
  int64_t step_;
  Progress progress_;
  InterruptGuard interrupts_;
  int signal_ = 0;
  std::optional<StepLog> log_;  ///< Only the main rank writes.
};

}  // namespace

RunOutcome train_until_done(Trainer& trainer, const TrainSettings& settings, RunFolder& folder, const RunStart& start) {
  TrainingLoop loop(trainer, settings, folder, start);
  try {
    return loop.run();
  } catch (const Diverged& error) {
    fail<Diverged>("{} at step {}, so try a lower --lr; {}", error.what(), loop.step(), loop.what_remains());
  } catch (const Error& error) {
    fail("{}; {}", error.what(), loop.what_remains());
  }
}

}  // namespace pullback::apps
