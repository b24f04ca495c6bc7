#include "pullback/distributed/checkpoint/save.h"

#include <array>
#include <nlohmann/json.hpp>

#include "pullback/compiler/capture/outside_capture.h"
#include "pullback/core/thread_state.h"
#include "pullback/distributed/checkpoint/checkpoint.h"
#include "pullback/distributed/checkpoint/part_file.h"
#include "pullback/distributed/checkpoint/pending_saves.h"
#include "pullback/distributed/collectives/byte_strings.h"
#include "pullback/distributed/dtensor/dtensor_state.h"
#include "pullback/ops/creation/full.h"

namespace pullback::distributed {
namespace detail {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

struct ExistingCheckpoint : Error {
  using Error::Error;
};

/// What a step has returned or thrown, as it travels between ranks: one of these, and then a text.
enum Outcome : char { kReturned = '+', kThrewValueError = 'V', kThrewIoError = 'I', kThrewError = 'E' };

std::string outcome_of(Group group, FunctionRef<std::string()> step) {
  const auto describe = [&](char kind, const std::exception& error) {
    return fmt::format("{}rank {} could not save the checkpoint: {}", kind, group.ranks()[group.rank()], error.what());
  };
  try {
    return char{kReturned} + step();
  } catch (const ExistingCheckpoint& error) {
    return describe(kThrewError, error);
  } catch (const ValueError& error) {
    return describe(kThrewValueError, error);
  } catch (const std::exception& error) {
    return describe(kThrewIoError, error);
  }
}

bool has_thrown(const std::string& outcome) { return outcome.at(0) != kReturned; }

/// Returns or throws as the step did.
std::string_view result_of(const std::string& outcome) {
  const std::string_view text = std::string_view(outcome).substr(1);
  check<ValueError>(outcome[0] != kThrewValueError, "{}", text);
  check<IoError>(outcome[0] != kThrewIoError, "{}", text);
  check(outcome[0] == kReturned, "{}", text);
  return text;
}

std::vector<std::string> gather_outcomes(Group group, FunctionRef<std::string()> step) {
  std::string outcome = outcome_of(group, step);
  return group.size() == 1 ? std::vector{std::move(outcome)} : gather_bytes(outcome, 0, group);
}

/// A generation number that no file in the folder has yet. Each save names its files by a new generation, so it
/// overwrites none that the committed index refers to.
int64_t next_generation(const fs::path& folder) {
  int64_t next = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("part-"))
      next = std::max<int64_t>(next, std::strtoll(name.c_str() + 5, nullptr, 10) % (INT64_MAX - 1) + 1);
  }
  return next;
}

/// Removes the files of the checkpoints that the folder held before, in either format.
void remove_earlier_checkpoints(const fs::path& folder, int64_t generation) {
  std::error_code ignored;
  const bool had_pytorchs = fs::remove(folder / kPyTorchIndexName, ignored);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = io::Replacement::target_of(entry.path()).value_or(entry.path()).filename();
    const bool is_part =
        name.starts_with("part-") && name.find("-of-rank-") != std::string::npos && name.ends_with(".safetensors");
    if ((is_part && !name.starts_with(fmt::format("part-{}-", generation))) ||
        (had_pytorchs && name.starts_with("__") && name.ends_with(".distcp")))
      fs::remove(entry.path(), ignored);
  }
}

/// Whether this names an optimizer's moment by the position of its parameter, as "optimizer.3.exp_avg" does.
/// Ranks that train different parameters, as the stages of a pipeline do, use the same such names.
bool is_moment_by_position(std::string_view name) {
  constexpr auto kMoments =
      std::to_array<std::string_view>({"ax", "exp_avg", "momentum_buffer", "prev", "square_avg", "sum"});
  const size_t dot = name.rfind('.');
  if (dot == std::string_view::npos || std::ranges::count(kMoments, name.substr(dot + 1)) == 0) return false;
  const std::string_view owner = name.substr(0, dot), position = owner.substr(owner.rfind('.') + 1);
  return !position.empty() && position.find_first_not_of("0123456789") == std::string_view::npos;
}

/// Lists what this rank has. It refuses names and values that are not UTF-8.
std::string offer_of(const Contribution& own, bool is_alone) {
  check<IoError>(own.failure.empty(), "{}", own.failure);
  Json offer{{"values", own.values}, {"tensors", Json::object()}};
  for (const auto& [name, part] : own.parts) {
    Json& listed = offer["tensors"][name] = {
        {"shape", part.global_shape},
        {"dtype", to_string(part.local.dtype())},
        {"offsets", part.box.offsets},
        {"local", part.box.shape}};
    const auto stage = own.stages.find(name);
    if (stage != own.stages.end()) listed["stage"] = stage->second;
    if (!is_alone && part.local.numel() > 0 && (stage != own.stages.end() || is_moment_by_position(name)))
      listed["checksum"] = io::checksum_of({{name, part.local}});
  }
  return offer.dump();
}

/// Decides from the offers which rank writes what.
class Planner {
 public:
  /// Ranks come in order. Returns the names of the parts that this one is to write.
  std::vector<std::string> add_offer(int64_t rank, const Json& offer) {
    for (const auto& [name, value] : offer.at("values").items()) index_.values.emplace(name, value.get<std::string>());
    std::vector<std::string> names;
    for (const auto& [name, listed] : offer.at("tensors").items()) {
      if (add_part(rank, name, listed)) names.push_back(name);
    }
    return names;
  }

  Index finish() && {
    std::map<Tiling, size_t> known;
    for (auto& [name, tensor] : tensors_) {
      Tiling tiling{tensor.shape};
      for (const auto& [box, writer] : std::exchange(tensor.writers, {})) tiling.parts.push_back({writer.rank, box});
      const auto [found, is_new] = known.try_emplace(tiling, index_.tilings.size());
      if (is_new) {
        check<ValueError>(
            tiling.is_disjoint(),
            "the ranks have cut the tensor '{}' in different ways; give it the same placements on all, or give each "
            "rank's a name of its own",
            name);
        index_.tilings.push_back(std::move(tiling));
      }
      index_.tensors[name] = {found->second, tensor.dtype};
    }
    return std::move(index_);
  }

 private:
  static constexpr int64_t kNoStage = -1;

  struct Writer {
    int64_t rank;
    int64_t stage;
    std::string checksum;  ///< Empty where copies are not compared.
  };
  struct Offered {
    std::vector<int64_t> shape;
    DType dtype;
    int64_t stage;
    std::map<Box, Writer> writers = {};
  };

  static void check_stages_agree(bool agree, const std::string& name) {
    check<ValueError>(
        agree,
        "different pipeline stages have different weights named '{}', and a checkpoint would keep only "
        "one. Give each stage's state a key of its own, or keep the names of the whole model",
        name);
  }

  bool add_part(int64_t rank, const std::string& name, const Json& listed) {
    const auto shape = listed.at("shape").get<std::vector<int64_t>>();
    const Writer own{rank, listed.value("stage", kNoStage), listed.value("checksum", "")};
    const auto is_other = [&](int64_t stage) { return stage != own.stage && std::min(stage, own.stage) != kNoStage; };
    Offered& tensor =
        tensors_.try_emplace(name, Offered{shape, dtype_named(listed.at("dtype").get<std::string>()), own.stage})
            .first->second;
    check_stages_agree(tensor.shape == shape || !is_other(tensor.stage), name);
    check<ValueError>(tensor.shape == shape, "the ranks have tensors of different shapes under the name '{}'", name);

    Box box{listed.at("offsets").get<std::vector<int64_t>>(), listed.at("local").get<std::vector<int64_t>>()};
    if (IntList(box.shape).contains(0)) return false;
    const auto [found, is_first] = tensor.writers.try_emplace(std::move(box), own);
    const Writer& writer = found->second;
    if (writer.checksum == own.checksum) return is_first;
    check_stages_agree(!is_other(writer.stage), name);
    check<ValueError>(
        !is_moment_by_position(name),
        "the ranks have different optimizer state under the name '{}', and only one could be saved; use "
        "get_optimizer_state_dict, or give each rank's optimizer a name of its own",
        name);
    return false;
  }

  Index index_;
  std::map<std::string, Offered> tensors_;
};

/// Runs on the first rank. Sets `index`, and returns an outcome for each rank: what it is to write, or why not.
std::vector<std::string> plan_writing(const Contribution& own, std::vector<std::string> offers, Group group,
                                      Index& index) {
  std::vector<std::string> orders;
  const auto failed = std::ranges::find_if(offers, has_thrown);
  const std::string outcome = failed != offers.end() ? *failed : outcome_of(group, [&] {
    check<ExistingCheckpoint>(
        own.overwrites || !(fs::exists(own.folder / kIndexName) || fs::exists(own.folder / kPyTorchIndexName)),
        "a checkpoint already exists in {}, and the writer has overwrite=False", own.folder.native());
    fs::create_directories(own.folder);
    const int64_t generation = next_generation(own.folder);
    Planner planner;
    for (int rank = 0; rank < group.size(); ++rank) {
      const Json offer = Json::parse(result_of(std::exchange(offers[rank], {})));
      const Json order{{"generation", generation}, {"names", planner.add_offer(rank, offer)}};
      orders.push_back(char{kReturned} + order.dump());
    }
    index = std::move(planner).finish();
    index.generation = generation;
    return std::string();
  });
  if (has_thrown(outcome)) orders.assign(group.size(), outcome);
  return orders;
}

/// Runs on the first rank, with the outcome of each rank's writing.
std::string commit_checkpoint(const fs::path& folder, Index& index, const std::vector<std::string>& written,
                              Group group) {
  if (const auto failed = std::ranges::find_if(written, has_thrown); failed != written.end()) {
    std::error_code ignored;
    for (int rank = 0; rank < group.size(); ++rank)
      fs::remove(folder / part_file_name(index.generation, rank), ignored);
    return *failed;
  }
  return outcome_of(group, [&] {
    for (int rank = 0; rank < group.size(); ++rank) {
      if (const std::string_view checksum = result_of(written[rank]); !checksum.empty())
        index.checksums[part_file_name(index.generation, rank)] = checksum;
    }
    index.write(folder);
    remove_earlier_checkpoints(folder, index.generation);
    return std::string();
  });
}

}  // namespace

void Contribution::add(const StateDict& tensors, bool copies) {
  const NoGrad no_grad;
  compiler::outside_capture("a checkpoint is saved", [&] {
    for (const auto& [name, tensor] : tensors) {
      Tensor local = tensor;
      if (is_dtensor(tensor)) local = part_of(tensor, mesh_of(tensor), without_partials(placements_of(tensor)));
      // A rank that has failed goes on, because the others wait for it to reduce the remaining tensors.
      if (!failure.empty()) continue;
      try {
        check(local.defined() &&
                  (local.numel() == 0 || (local.device() == Device::cpu && local.layout() == Layout::strided)),
              "{} is not a dense tensor on the CPU", name);
        if (copies) {
          const Tensor copy = empty(local.shape(), {local.dtype(), Device::cpu});
          if (local.numel() > 0) copy.copy_(local);
          local = copy;
        }
        parts[name] = {local, own_box(tensor), {tensor.sizes().begin(), tensor.sizes().end()}};
      } catch (const std::exception& error) {
        failure = error.what();
        parts.clear();
      }
    }
  });
}

void write_checkpoint(Contribution own, Group group) {
  check<ValueError>(group.is_member(), "this rank is not part of the group that saves the checkpoint");
  const NoGrad no_grad;
  const bool is_first = group.rank() == 0, is_alone = group.size() == 1;
  Index index;
  std::vector<std::string> orders = gather_outcomes(group, [&] { return offer_of(own, is_alone); });
  if (is_first) orders = plan_writing(own, std::move(orders), group, index);
  const Json order = Json::parse(result_of(is_alone ? orders[0] : scatter_bytes(orders, 0, group)));

  const std::vector<std::string> written = gather_outcomes(group, [&] {
    StateDict parts;
    for (const std::string name : order.at("names")) parts[name] = own.parts.at(name).local;
    own.parts.clear();
    if (parts.empty()) return std::string();
    return write_part_file(own.folder / part_file_name(order.at("generation"), group.rank()), parts);
  });
  const std::string committed = is_first ? commit_checkpoint(own.folder, index, written, group) : "";
  result_of(is_alone ? committed : broadcast_bytes(committed, 0, group));
}

}  // namespace detail

void save_checkpoint(const std::filesystem::path& folder, const StateDict& tensors, const io::Metadata& values,
                     Group group) {
  detail::Contribution own{folder, values};
  own.add(tensors, /*copies=*/false);
  detail::wait_for_saves(folder);
  detail::write_checkpoint(std::move(own), group);
}

}  // namespace pullback::distributed
