// The file is safetensors. Its metadata holds the version, the program, and the name and role of each stored tensor.
#include <nlohmann/json.hpp>

#include "pullback/base/hash.h"
#include "pullback/export/export.h"
#include "pullback/export/program.h"
#include "pullback/io/descriptions.h"
#include "pullback/io/safetensors.h"

namespace pullback {
namespace {

constexpr std::string_view kProgramFormat = "pullback-program";
/// Version 2 added the training mode to the signature. Version 3 added the paths of modules, and classes in signatures.
constexpr std::array<std::string_view, 3> kProgramVersions = {"1", "2", "3"};
constexpr std::string_view kProgramVersion = kProgramVersions.back();
constexpr std::array<std::string_view, 3> kRoleNames = {"parameter", "buffer", "constant"};

/// Ops trust their arguments, so damage to the program must not go unnoticed, nor a tensor of another shape.
std::string program_checksum(const io::Metadata& metadata, const StateDict& tensors) {
  std::string covered = metadata.at("program") + metadata.at("stored") + metadata.at("signature");
  for (const auto& [name, tensor] : tensors) {
    covered += fmt::format("{}:{}{}", name, tensor.dtype(), tensor.shape());
  }
  return fmt::format("{:016x}", stable_hash(covered));
}

}  // namespace

Tensors ExportedModule::operator()(TensorList inputs) const {
  check<NotImplementedError>(
      is_training() || !program_->acts_as_in_training(),
      "eval() cannot stop an exported program from drawing random numbers or updating its buffers; export the module "
      "in evaluation mode, or leave this one in training mode");
  Tensors stored;
  for (const StoredTensor& each : tensors_) stored.push_back(each.tensor);
  return program_->run(inputs, stored);
}

nn::Members ExportedModule::members() const {
  nn::Members members;
  for (const StoredTensor& each : tensors_) {
    if (each.role == StoredTensor::Role::parameter) members.emplace_back(each.name, each.tensor);
    if (each.role == StoredTensor::Role::buffer) members.push_back(nn::Member::buffer(each.name, each.tensor));
  }
  return members;
}

void ExportedModule::save(const std::filesystem::path& path) const {
  StateDict state;
  nlohmann::json stored = nlohmann::json::array();
  for (const auto& [name, tensor, role] : tensors_) {
    state[name] = tensor.detach();
    stored.push_back(
        {{"name", name}, {"role", kRoleNames[static_cast<size_t>(role)]}, {"trained", tensor.requires_grad()}});
  }
  io::Metadata metadata{
      {"format", std::string(kProgramFormat)},
      {"version", std::string(kProgramVersion)},
      {"program", to_json(*program_)},
      {"stored", stored.dump()},
      {"signature", signature}};
  metadata["checksum"] = program_checksum(metadata, state);
  io::save_safetensors(path, state, io::with_full_checksum(state, metadata));
}

ExportedModule ExportedModule::load(const std::filesystem::path& path) {
  io::Safetensors contents = io::load_safetensors(path);
  auto& [state, metadata] = contents;
  const std::string file = path.string();
  check<IoError>(metadata["format"] == kProgramFormat, "{} is not an exported program", file);
  check<IoError>(std::ranges::count(kProgramVersions, metadata["version"]) > 0,
                 "{} is an exported program of version {}, but this Pullback reads only up to version {}", file,
                 metadata["version"], kProgramVersion);
  check<IoError>(metadata.contains("program") && metadata.contains("stored") && metadata.contains("signature") &&
                     metadata["checksum"] == program_checksum(metadata, state),
                 "{} is damaged: its program does not match its checksum", file);
  io::check_checksum(contents, path);
  for (const char* key : {"program", "stored"}) io::check_json_nesting(metadata[key], file);
  try {
    std::vector<StoredTensor> tensors;
    for (const nlohmann::json& entry : nlohmann::json::parse(metadata["stored"])) {
      const auto name = entry.at("name").get<std::string>();
      const auto role = std::ranges::find(kRoleNames, entry.at("role").get<std::string>()) - kRoleNames.begin();
      check<ValueError>(
          state.contains(name) && role < std::ssize(kRoleNames), "the tensor '{}' is missing or has no role", name);
      tensors.push_back(
          {name, state[name].requires_grad_(entry.at("trained").get<bool>()), static_cast<StoredTensor::Role>(role)});
    }
    ExportedModule module(
        std::make_shared<detail::exported::Program>(detail::exported::program_from_json(metadata["program"])),
        std::move(tensors));
    check<ValueError>(
        module.program().stored.size() == module.tensors().size(), "the program needs {} tensors, but {} are stored",
        module.program().stored.size(), module.tensors().size());
    module.signature = metadata["signature"];
    return module;
  } catch (const nlohmann::json::exception& error) {
    fail<IoError>("{}: {}", file, io::json_error_cause(error));
  } catch (const Error& error) {
    fail<IoError>("{}: {}", file, error.what());
  }
}

}  // namespace pullback
