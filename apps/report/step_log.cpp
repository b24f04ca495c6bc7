#include "apps/report/step_log.h"

#include <cmath>
#include <sstream>
#include <string>
#include <utility>

#include "apps/config/json.h"
#include "pullback/pullback.h"

namespace pullback::apps {
namespace {

std::string to_line(const StepRecord& record) {
  OrderedJson fields{{"step", record.step}};
  if (const auto& update = record.update) {
    fields["loss"] = update->loss;
    fields["lr"] = update->learning_rate;
    fields["grad_norm"] = update->gradient_norm;
    fields["tokens_per_second"] = std::round(10 * update->tokens_per_second) / 10;
  }
  if (record.validation_loss) fields["validation_loss"] = *record.validation_loss;
  return fields.dump() + '\n';
}

std::optional<StepRecord> from_line(const std::string& line) {
  try {
    const Json fields = Json::parse(line);
    StepRecord record{.step = fields.at("step")};
    if (fields.contains("loss")) {
      record.update = {fields.at("loss"), fields.at("lr"), fields.at("grad_norm"), fields.at("tokens_per_second")};
    }
    if (fields.contains("validation_loss")) record.validation_loss = fields.at("validation_loss").get<double>();
    return record;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

io::File rewritten_for_appending(const std::filesystem::path& path, const std::vector<StepRecord>& records) {
  std::string lines;
  for (const StepRecord& record : records) lines += to_line(record);
  io::replace_file(path, lines);
  return {path, io::File::Mode::append};
}

}  // namespace

std::vector<StepRecord> read_step_log(const std::filesystem::path& path, int64_t last_step) {
  std::vector<StepRecord> records;
  if (!std::filesystem::exists(path)) return records;
  // A crash may leave any bytes in the last line, which must not make the whole log unreadable. So the log is decoded
  // only if an editor has saved it in another encoding.
  const std::string bytes = io::read_file(path);
  const bool is_reencoded = io::marked_encoding(bytes).value_or("UTF-8") != "UTF-8";
  std::istringstream lines(is_reencoded ? io::decode_text(bytes, path.native()) : bytes);
  for (std::string line; std::getline(lines, line);) {
    if (const auto record = from_line(line); record && record->step <= last_step) records.push_back(*record);
  }
  return records;
}

StepLog::StepLog(const std::filesystem::path& path, std::vector<StepRecord> records)
    : records_(std::move(records)), file_(rewritten_for_appending(path, records_)) {}

void StepLog::append(const StepRecord& record) {
  file_.write(to_line(record));
  records_.push_back(record);
}

}  // namespace pullback::apps
