#include "pullback/compiler/codegen/disk_cache.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

#include "pullback/io/file.h"
#include "support/scratch_folder.h"

namespace pullback::codegen {
namespace {

namespace fs = std::filesystem;

class DiskCacheTest : public testing::Test {
 protected:
  std::vector<fs::path> files() const { return {fs::directory_iterator(folder), fs::directory_iterator()}; }

  ScratchFolder scratch;
  fs::path folder = scratch / "kernels";
};

TEST_F(DiskCacheTest, AnotherProcessFindsWhatWasStored) {
  DiskCache(folder).store("key", std::string("co\0de", 5));
  EXPECT_EQ(DiskCache(folder).find("key"), std::string("co\0de", 5));
  EXPECT_EQ(DiskCache(folder).find("other key"), std::nullopt);
}

TEST_F(DiskCacheTest, EveryTruncationAndFlippedByteIsAMiss) {
  DiskCache cache(folder);
  cache.store("key", "code");
  const fs::path file = files().at(0);
  const std::string whole = io::read_file(file);
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string flipped = whole;
    flipped[i] ^= 1;
    for (const std::string& damaged : {whole.substr(0, i), flipped}) {
      std::ofstream(file, std::ios::binary) << damaged;
      ASSERT_EQ(cache.find("key"), std::nullopt) << i;
    }
  }
  cache.store("key", "code");
  EXPECT_EQ(cache.find("key"), "code");
}

TEST_F(DiskCacheTest, StaysWithinItsLimit) {
  DiskCache cache(folder, 20000);
  for (int i = 0; i < 200; ++i) {
    cache.store(std::to_string(i), std::string(500, 'x'));
    uintmax_t total = 0;
    for (const fs::path& file : files()) total += fs::file_size(file);
    ASSERT_LE(total, 20000U);
  }
  EXPECT_GT(files().size(), 20U);
}

TEST_F(DiskCacheTest, ConcurrentWritersNeverShowAPartialEntry) {
  const std::string code(100000, 'x');
  DiskCache cache(folder);
  cache.store("key", code);
  const pid_t child = fork();
  bool always_whole = true;
  for (int i = 0; i < 50; ++i) {
    cache.store("key", code);
    always_whole &= cache.find("key") == code;
  }
  if (child == 0) _exit(always_whole ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_TRUE(always_whole && status == 0);
}

TEST_F(DiskCacheTest, IgnoresAFolderThatOthersMayWrite) {
  DiskCache(folder).store("key", "code");
  fs::permissions(folder, fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(DiskCache(folder).find("key"), std::nullopt);
}

}  // namespace
}  // namespace pullback::codegen
