#include <gtest/gtest.h>

#include "pullback/pullback.h"
#include "support/error_message.h"
#include "support/scratch_folder.h"

namespace pullback::io {
namespace {

using namespace std::string_literals;

std::string safetensors_bytes(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + header + data;
}

std::string entry_json(std::string_view name, std::string_view dtype, std::string_view shape, int begin, int end) {
  return fmt::format(R"("{}":{{"data_offsets":[{},{}],"dtype":"{}","shape":[{}]}})", name, begin, end, dtype, shape);
}

TEST(Safetensors, WritesTheWidestDtypeFirstAfterAPaddedHeader) {
  const ScratchFolder folder;
  save_safetensors(folder / "f", {{"a", tensor<uint8_t>({7})}, {"b", tensor({1.0F})}}, {});
  std::string header = "{" + entry_json("a", "U8", "1", 4, 5) + "," + entry_json("b", "F32", "1", 0, 4) + "}";
  header.resize(112, ' ');
  EXPECT_EQ(read_file(folder / "f"), safetensors_bytes(header, "\0\0\x80\x3F\x07"s));
}

TEST(Safetensors, RoundTripsEveryDtypeAndAnyStrides) {
  const ScratchFolder folder;
  StateDict saved = {{"scalar", full({}, 2.5).requires_grad_()}, {"empty", zeros({0, 3})}};
  for (const DType dtype : kAllDTypes) saved[std::string(to_string(dtype))] = arange(6).to(dtype).view({2, 3}).t();
  save_safetensors(folder / "f", saved, {{"note", "é\"\n"}});

  const auto [tensors, metadata] = load_safetensors(folder / "f");
  EXPECT_EQ(metadata, (Metadata{{"note", "é\"\n"}}));
  ASSERT_EQ(tensors.size(), saved.size());
  for (const auto& [name, original] : saved) {
    EXPECT_EQ(tensors.at(name).dtype(), original.dtype());
    EXPECT_TRUE(equal(tensors.at(name), original)) << name;
  }
}

TEST(Safetensors, ReadsMisalignedDataAndNullMetadata) {
  const ScratchFolder folder;
  const std::string entries = entry_json("a", "F32", "", 1, 5) + "," + entry_json("b", "BOOL", "1", 0, 1);
  replace_file(folder / "f", safetensors_bytes(R"({"__metadata__":null,)" + entries + "}", "\x05\0\0\x80\x3F"s));
  const StateDict tensors = load_safetensors(folder / "f").tensors;
  EXPECT_EQ(tensors.at("a").item<float>(), 1);
  EXPECT_EQ(tensors.at("b").sum().item<int64_t>(), 1);
}

TEST(Safetensors, NamesEachBrokenRule) {
  const ScratchFolder folder;
  const auto refuses = [&](const std::string& members, size_t data_size, std::string_view message) {
    replace_file(folder / "f", safetensors_bytes("{" + members + "}", std::string(data_size, '\0')));
    return throws_with<IoError>(message, [&] { load_safetensors(folder / "f"); });
  };
  const std::string first = entry_json("a", "U8", "2", 0, 2);
  EXPECT_TRUE(refuses(first, 1, "is truncated"));
  EXPECT_TRUE(refuses(first, 3, "its header describes"));
  EXPECT_TRUE(refuses(first + "," + first, 2, "the key a twice"));
  EXPECT_TRUE(refuses(first + "," + entry_json("b", "U8", "2", 1, 3), 3, "b starts at 1"));
  EXPECT_TRUE(refuses(first + "," + entry_json("b", "U8", "2", 3, 5), 5, "b starts at 3"));
  EXPECT_TRUE(refuses(entry_json("a", "F32", "2", 0, 4), 4, "needs 8 bytes"));
  EXPECT_TRUE(refuses(entry_json("a", "U8", "4294967296,4294967296", 0, 0), 0, "too large"));
  EXPECT_TRUE(refuses(entry_json("a", "U8", "-1", 0, 0), 0, "needs a dtype, a shape"));
  EXPECT_TRUE(refuses(entry_json("a", "F8_E4M3", "1", 0, 1), 1, "F8_E4M3"));
  EXPECT_TRUE(refuses(R"("a":[])", 0, "needs a dtype, a shape"));
  EXPECT_TRUE(refuses(R"("__metadata__":{"step":1})", 0, "only strings"));
  EXPECT_TRUE(refuses(R"("a":)" + std::string(100'000, '['), 0, "nested too deeply"));
  EXPECT_TRUE(refuses(R"("a")", 0, "not a JSON object"));
}

TEST(Safetensors, RefusesAFileCutAnywhere) {
  const ScratchFolder folder;
  const std::string whole = safetensors_bytes("{" + entry_json("a", "U8", "2", 0, 2) + "}", "xy");
  for (size_t length = 0; length < whole.size(); ++length) {
    replace_file(folder / "f", whole.substr(0, length));
    EXPECT_TRUE(throws_with<IoError>("truncated", [&] { load_safetensors(folder / "f"); })) << length;
  }
}

TEST(Safetensors, StreamingWritesTheBytesThatSavingDoes) {
  const ScratchFolder folder;
  const StateDict tensors{
      {"a", ones({3}, {DType::uint8})}, {"b", randn({2, 5}).t()}, {"c", arange(4)}, {"d", ones({0}, {DType::boolean})}};
  const Metadata metadata{{"step", "7"}};
  save_safetensors(folder / "saved", tensors, with_full_checksum(tensors, metadata));
  std::string order;
  const auto fetch = [&](const std::string& name) {
    order += name;
    return tensors.at(name);
  };
  stream_safetensors(folder / "streamed", {tensors, fetch}, metadata);
  EXPECT_EQ(order, "abcd");
  std::string bytes = read_file(folder / "streamed");
  EXPECT_EQ(bytes, read_file(folder / "saved"));

  check_checksum(folder / "streamed");
  ++bytes.back();
  replace_file(folder / "streamed", bytes);
  EXPECT_TRUE(throws_with<IoError>("do not match its checksum", [&] { check_checksum(folder / "streamed"); }));
}

TEST(Safetensors, AStreamThatBreaksItsPromiseLeavesTheOldFile) {
  const ScratchFolder folder;
  replace_file(folder / "f", "old");
  const TensorSource source{{{"a", ones({2})}, {"b", ones({3})}}, [](const std::string&) { return ones({2}); }};
  EXPECT_TRUE(throws_with<ValueError>("of shape [2], but", [&] { stream_safetensors(folder / "f", source, {}); }));
  EXPECT_EQ(read_file(folder / "f"), "old");
}

TEST(Safetensors, ShardsMustHoldJustWhatTheIndexLists) {
  const ScratchFolder folder;
  save_safetensors(folder / "1", {{"a", ones({1})}, {"b", ones({2})}});
  save_safetensors(folder / "2", {{"c", ones({3})}});
  const auto load = [&](const std::string& weight_map) {
    replace_file(folder / "index", R"({"weight_map": {)" + weight_map + "}}");
    return load_safetensors_shards(folder / "index");
  };
  EXPECT_EQ(load(R"("a": "1", "b": "1", "c": "2")").at("c").numel(), 3);
  EXPECT_TRUE(throws_with<IoError>("does not list the tensor b", [&] { load(R"("a": "1")"); }));
  EXPECT_TRUE(throws_with<IoError>("which lacks it", [&] { load(R"("c": "2", "d": "2")"); }));
  EXPECT_TRUE(throws_with<IoError>("not in its folder", [&] { load(R"("c": "../2")"); }));
}

}  // namespace
}  // namespace pullback::io
