#include "apps/report/step_log.h"

#include <sstream>
#include <string>
#include <utility>

#include "apps/text/json.h"
#include "apps/text/text_file.h"
#include "pullback/base/error.h"

namespace pullback::apps {
namespace {

std::string to_line(const StepRecord& record) {
  std::string line = fmt::format(R"({{"step": {})", record.step);
  if (const auto& update = record.update) {
    line += fmt::format(R"(, "loss": {:.9g}, "lr": {:.9g}, "grad_norm": {:.9g}, "tokens_per_second": {:.1f})",
                        update->loss, update->learning_rate, update->gradient_norm, update->tokens_per_second);
  }
  if (record.validation_loss) line += fmt::format(R"(, "validation_loss": {})", *record.validation_loss);
  return line + "}\n";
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
  // A crash may leave any bytes at the end, so only what an editor has marked as UTF-16 is decoded.
  const std::string bytes = io::read_file(path);
  const bool is_wide = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  std::istringstream lines(is_wide ? decode_text(bytes, path.native()) : bytes);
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
