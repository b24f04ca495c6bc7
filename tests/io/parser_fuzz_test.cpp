// Every parser of the library, on damaged input.
#include <fstream>

#include "pullback/distributed/pipelining/schedule/csv.h"
#include "pullback/export/program.h"
#include "pullback/io/descriptions.h"
#include "pullback/io/file.h"
#include "support/fuzz.h"
#include "support/scratch_folder.h"
#include "support/tensors.h"

namespace pullback::test {
namespace {

/// Unlike `replace_file`, it does not wait for the disk.
void overwrite(const std::filesystem::path& path, std::string_view bytes) {
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
}

std::string behind_its_length(const std::string& header) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + header;
}

std::string with_replaced(std::string text, std::string_view old_part, std::string_view new_part) {
  return text.replace(text.find(old_part), old_part.size(), new_part);
}

TEST(Fuzz, SafetensorsFiles) {
  const ScratchFolder folder;
  const std::string header =
      R"({"__metadata__":{"format":"pt"},"a":{"dtype":"F32","shape":[2,1],"data_offsets":[0,8]},)"
      R"("b":{"dtype":"BOOL","shape":[],"data_offsets":[8,9]},)"
      R"("c":{"dtype":"I64","shape":[0,3],"data_offsets":[9,9]}})";
  const std::string data(9, '\2');
  const auto load = [&](const std::string& bytes) {
    overwrite(folder / "f", bytes);
    int64_t loaded = 0;
    for (const auto& [name, tensor] : io::load_safetensors(folder / "f").tensors)
      loaded += tensor.clone().numel() * item_size(tensor.dtype());
    EXPECT_LT(loaded, std::ssize(bytes));
  };
  fuzz(header, [&](const std::string& text) { load(behind_its_length(text) + data); });
  fuzz(behind_its_length(header) + data, load);
}

TEST(Fuzz, ShardIndexes) {
  const ScratchFolder folder;
  io::save_safetensors(folder / "one", {{"a", ones({2})}, {"b", ones({1})}});
  io::save_safetensors(folder / "two", {{"c", ones({3})}});
  const auto load = [&](const std::string& text) {
    overwrite(folder / "index", text);
    io::load_safetensors_shards(folder / "index");
  };
  fuzz(R"({"metadata":{"total_size":24},"weight_map":{"a":"one","b":"one","c":"two"}})", load);
  for (const std::string file : {"..", "../two", "/two", R"(two\u0000x)", ""})
    EXPECT_TRUE(throws_with<IoError>("the file", [&] { load(R"({"weight_map":{"c":")" + file + "\"}}"); })) << file;
}

/// A checkpoint of two ranks, which have a row of `w` each.
class TwoRankCheckpoint : public testing::Test {
 protected:
  TwoRankCheckpoint() {
    io::save_safetensors(folder / "part-0-of-rank-0.safetensors", {{"b", ones({})}, {"w", ones({1, 3})}});
    io::save_safetensors(folder / "part-0-of-rank-1.safetensors", {{"w", ones({1, 3})}});
  }

  /// Expects all of the state to be filled, or none of it.
  void load(const std::string& text) const {
    overwrite(folder / "checkpoint.json", text);
    const Tensor b = zeros({}), w = zeros({2, 3});
    const auto filled = [&] { return (b + w.sum()).item<double>(); };
    try {
      distributed::load_checkpoint(folder.path(), {{"b", b}, {"w", w}});
    } catch (...) {
      EXPECT_EQ(filled(), 0) << text;
      throw;
    }
    EXPECT_EQ(filled(), 7) << text;
  }

  const ScratchFolder folder;
  const std::string index =
      R"({"format":"pullback-checkpoint","version":1,"generation":0,"values":{"step":"3"},"tensors":{)"
      R"("b":{"shape":[],"parts":[{"rank":0,"offsets":[],"shape":[]}]},"w":{"shape":[2,3],"parts":[)"
      R"({"rank":0,"offsets":[0,0],"shape":[1,3]},{"rank":1,"offsets":[1,0],"shape":[1,3]}]}}})";
};

TEST_F(TwoRankCheckpoint, FuzzedIndexesFillAllOrNothing) {
  fuzz(index, [&](const std::string& text) { load(text); });
}

TEST_F(TwoRankCheckpoint, PartsMustTileTheTensorAndMatchTheirFiles) {
  EXPECT_TRUE(throws_with<IoError>("overlap", [&] { load(with_replaced(index, "[1,0]", "[0,0]")); }));
  EXPECT_TRUE(throws_with<IoError>("lies outside", [&] { load(with_replaced(index, "[1,0]", "[2,0]")); }));
  io::save_safetensors(folder / "part-0-of-rank-1.safetensors", {{"w", ones({1, 2})}});
  EXPECT_TRUE(throws_with<IoError>("of shape [1, 2], but checkpoint.json lists [1, 3]", [&] { load(index); }));
}

TEST_F(TwoRankCheckpoint, AMissingKeyIsNamed) {
  EXPECT_TRUE(throws_with<IoError>("'version'", [&] { load(with_replaced(index, "version", "other")); }));
  EXPECT_TRUE(throws_with<IoError>("'shape'", [&] { load(with_replaced(index, "shape", "other")); }));
}

TEST_F(TwoRankCheckpoint, TheIndexHasLimits) {
  const std::string brackets(1'000'000, '[');
  load(with_replaced(index, "step", "\\\"" + brackets));
  EXPECT_TRUE(throws_with<IoError>("limit of 256 levels", [&] { load(brackets); }));
  std::filesystem::resize_file(folder / "checkpoint.json", io::kMostDescriptionBytes + 1);
  EXPECT_TRUE(throws_with<IoError>("limit of 256 MiB", [&] { distributed::load_checkpoint(folder.path(), {}); }));
}

TEST(Fuzz, ExportedPrograms) {
  const ScratchFolder folder;
  const Tensor weight = ones({3, 4});
  const auto function = [&](TensorList x) -> Tensors {
    const Tensor joined = cat({x[0], x[0]}, 0);
    return {(joined.shape(0) > 4 ? matmul(joined, weight) * 0.5 : joined).reshape({-1, 2}).to(DType::float64)};
  };
  const ExportedModule module = export_function(function, ones({5, 3}), {{"weight", weight}}, {{0, 0, "batch"}});

  // The checksum stops all damage to a file, so the reader behind it gets its text directly.
  fuzz(to_json(module.program()), [](const std::string& text) {
    const auto program = detail::exported::program_from_json(text);
    EXPECT_GE(program.value_count, std::ssize(program.inputs));
    for (const auto& input : program.inputs) EXPECT_GE(input.value, 0);
    for (const int32_t value : program.stored) EXPECT_GE(value, 0);
  });

  module.save(folder / "f");
  const std::string bytes = io::read_file(folder / "f");
  const size_t header_end = bytes.size() - weight.numel() * sizeof(float);
  fuzz(bytes.substr(8, header_end - 8), [&](const std::string& header) {
    overwrite(folder / "f", behind_its_length(header) + bytes.substr(header_end));
    EXPECT_EQ(ExportedModule::load(folder / "f")(ones({6, 3}))[0].sum().item<double>(), 12 * 4 * 1.5);
  });
}

TEST(Fuzz, ScheduleCsv) {
  fuzz("0F0,0F1,,0B0,0B1\n1F0,1I0,1F1,1B1,1W0\n", [](const std::string& text) {
    const std::string clean = pipelining::to_csv(pipelining::schedule_from_csv(text));
    EXPECT_EQ(pipelining::to_csv(pipelining::schedule_from_csv(clean)), clean);
  });
}

TEST(Fuzz, EinsumEquations) {
  const Tensors operands{ones({2, 3, 3}), ones({1, 3, 2}), ones({2})};
  for (const char* sample : {"... i j, ... j k, k -> ... i k", "a i i, b i a, a"}) {
    fuzz(sample, [&](const std::string& equation) { EXPECT_GE(einsum(equation, operands).sum().item<double>(), 1); });
  }
}

}  // namespace
}  // namespace pullback::test
