#include "apps/train/example_batches.h"

#include <algorithm>

#include "apps/models/language_model.h"
#include "apps/report/console.h"
#include "apps/run/run_record.h"

namespace pullback::apps {
namespace {

/// Sequences that must be in the same row.
using Unit = std::span<const Sequence>;
using Row = std::vector<Unit>;

/// A sequence's last token is only a target.
int64_t inputs_in(Unit unit) {
  int64_t count = 0;
  for (const Sequence& sequence : unit) count += std::ssize(sequence.tokens) - 1;
  return count;
}

void add_units(Row& units, const Example& example, bool is_preference) {
  if (is_preference) {
    units.emplace_back(example.sequences);
    return;
  }
  for (const Sequence& sequence : example.sequences) units.emplace_back(&sequence, 1);
}

/// Deals the units, longest first, to whichever of `count` rows is shortest. It returns nothing if a row of several
/// units would be longer than `limit`.
std::optional<std::vector<Row>> dealt(const Row& longest_first, int64_t count, int64_t limit) {
  std::vector<Row> rows(count);
  std::vector<int64_t> lengths(count);
  for (const Unit unit : longest_first) {
    const auto shortest = std::ranges::min_element(lengths) - lengths.begin();
    lengths[shortest] += inputs_in(unit);
    if (lengths[shortest] > limit && !rows[shortest].empty()) return std::nullopt;
    rows[shortest].push_back(unit);
  }
  return rows;
}

Piece piece_of(const Row& row, double weight) {
  std::vector<int64_t> tokens, targets, lengths;
  for (const Unit unit : row) {
    for (const auto& [sequence, labelled] : unit) {
      tokens.insert(tokens.end(), sequence.begin(), sequence.end() - 1);
      for (size_t i = 1; i < sequence.size(); ++i) targets.push_back(labelled[i] ? sequence[i] : kNoTarget);
      lengths.push_back(std::ssize(sequence) - 1);
    }
  }
  return {tensor(tokens).unsqueeze(0), tensor(targets).unsqueeze(0), std::move(lengths), weight};
}

/// `stream` tells the shuffles of one seed apart.
std::vector<int64_t> shuffled_positions(int64_t count, int64_t seed, int64_t stream) {
  // Steps use the offsets below 2^62.
  Generator generator;
  generator.set_state({.seed = static_cast<uint64_t>(seed), .offset = (uint64_t{1} << 62) + (stream << 8)});
  return randperm(count, {}, &generator).to_vector<int64_t>();
}

}  // namespace

ExampleBatches::ExampleBatches(ExampleSet examples, std::optional<ExampleSet> held_out, const TrainSettings& settings)
    : is_preference_(examples.is_preference),
      cut_(examples.cut + (held_out ? held_out->cut : 0)),
      skipped_(examples.skipped + (held_out ? held_out->skipped : 0)),
      seed_(settings.seed),
      batch_(settings.batch),
      step_examples_(settings.batch * settings.accumulate) {
  const int64_t count = std::ssize(examples.examples);
  check<ValueError>(
      count > 0, "--data has no example with an answer within its first {} tokens; raise --context", settings.context);
  if (held_out) {
    check<ValueError>(held_out->examples.empty() || held_out->is_preference == is_preference_,
                      "only one of --data and --eval-data has chosen and rejected answers");
    held_out_ = std::move(held_out->examples);
  }
  const auto set_aside = held_out ? 0 : static_cast<int64_t>(settings.held_out * count);
  const std::vector<int64_t> order = shuffled_positions(count, seed_, 0);
  std::vector<bool> is_held_out(count);
  for (int64_t i = 0; i < set_aside; ++i) is_held_out[order[i]] = true;
  for (int64_t i = 0; i < count; ++i)
    (is_held_out[i] ? held_out_ : training_).push_back(std::move(examples.examples[i]));
}

int64_t ExampleBatches::longest_row() const {
  Row units;
  for (const auto* examples : {&training_, &held_out_}) {
    for (const Example& example : *examples) add_units(units, example, is_preference_);
  }
  return inputs_in(std::ranges::max(units, {}, inputs_in));
}

std::string ExampleBatches::fingerprint() const {
  std::string bytes;
  for (const auto* examples : {&training_, &held_out_}) {
    for (const Example& example : *examples) {
      std::string text;
      for (const auto& [tokens, labelled] : example.sequences) {
        for (size_t i = 0; i < tokens.size(); ++i)
          fmt::format_to(std::back_inserter(text), "{}{}", tokens[i], labelled[i] ? '+' : '-');
        text += ';';
      }
      bytes += apps::fingerprint(text);
    }
  }
  return apps::fingerprint(bytes);
}

int64_t ExampleBatches::terms_in(const Example& example) const {
  if (is_preference_) return 1;
  int64_t count = 0;
  for (const auto& [tokens, labelled] : example.sequences)
    count += std::count(labelled.begin() + 1, labelled.end(), true);
  return count;
}

Rounds ExampleBatches::pack(const std::vector<const Example*>& examples, int64_t all_terms, int64_t width) const {
  Row units;
  for (const Example* example : examples) add_units(units, *example, is_preference_);
  std::ranges::stable_sort(units, std::greater(), inputs_in);
  Rounds rounds;
  int64_t least_room = 0;
  for (const Unit unit : units) {
    rounds.tokens += inputs_in(unit);
    least_room += std::min(inputs_in(unit), row_tokens_);
  }

  // The fewest rounds whose rows are short enough.
  int64_t count = ((least_room - 1) / row_tokens_ / width + 1) * width;
  std::optional<std::vector<Row>> rows = dealt(units, count, row_tokens_);
  while (!rows) rows = dealt(units, count += width, row_tokens_);

  // A row that is left empty still has to take part, so it gets the shortest of sequences, with no weight.
  const std::vector<Sequence> filler(is_preference_ ? 2 : 1, Sequence{{0, 0}, {false, true}});
  for (const Row& row : *rows)
    rounds.pieces.push_back(row.empty() ? piece_of({Unit(filler)}, 0) : piece_of(row, 1.0 / all_terms));
  return rounds;
}

Rounds ExampleBatches::training_batch(int64_t step, int64_t width) const {
  const int64_t epoch = (step - 1) / steps_in_epoch(), first = (step - 1) % steps_in_epoch() * step_examples_;
  if (std::exchange(ordered_epoch_, epoch) != epoch)
    order_ = shuffled_positions(std::ssize(training_), seed_, epoch + 1);
  std::vector<const Example*> examples;
  int64_t terms = 0;
  for (int64_t i = first; i < std::min(first + step_examples_, std::ssize(training_)); ++i)
    terms += terms_in(*examples.emplace_back(&training_[order_[i]]));
  return pack(examples, terms, width);
}

int64_t ExampleBatches::held_out_batches(int64_t most) const {
  return std::min(most, (std::ssize(held_out_) + batch_ - 1) / batch_);
}

Rounds ExampleBatches::held_out_batch(int64_t index, int64_t most, int64_t width) const {
  // A validation that does not read all the examples spreads its choice evenly.
  const int64_t count = std::min(most * batch_, std::ssize(held_out_));
  std::vector<const Example*> examples;
  int64_t terms = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Example& example = held_out_[i * std::ssize(held_out_) / count];
    terms += terms_in(example);
    if (i / batch_ == index) examples.push_back(&example);
  }
  return pack(examples, terms, width);
}

std::string ExampleBatches::describe() const {
  std::string line = fmt::format("data: {} {} to train on, {} held out", with_commas(std::ssize(training_)),
                                 is_preference_ ? "preferences" : "examples", with_commas(std::ssize(held_out_)));
  if (cut_ > 0) line += fmt::format("; {} cut to --context", with_commas(cut_));
  if (skipped_ > 0) line += fmt::format("; {} skipped, with no answer within --context", with_commas(skipped_));
  return line;
}

}  // namespace pullback::apps
