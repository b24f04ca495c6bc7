#include "pullback/io/file.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <iterator>
#include <thread>

#include "pullback/base/error.h"
#include "support/error_message.h"
#include "support/scratch_folder.h"

namespace pullback::io {
namespace {

using std::filesystem::directory_iterator;

TEST(File, ReadsBackEveryByte) {
  const ScratchFolder folder;
  for (const std::string& contents : {std::string(), std::string("a\0\r\n\xFF", 5), std::string(100'000, 'x')}) {
    replace_file(folder / "f", contents);
    EXPECT_EQ(read_file(folder / "f"), contents);
  }
}

TEST(File, ReadsAPipeToItsEnd) {
  const ScratchFolder folder;
  const std::string contents(300'000, 'p');
  ASSERT_EQ(::mkfifo((folder / "pipe").c_str(), 0600), 0);
  const std::jthread writer([&] { File(folder / "pipe", File::Mode::append).write(contents); });
  EXPECT_EQ(read_file(folder / "pipe"), contents);
}

TEST(File, RefusesWhatIsLongerThanTheLimit) {
  const ScratchFolder folder;
  replace_file(folder / "f", "12345");
  EXPECT_EQ(read_file(folder / "f", 5), "12345");
  EXPECT_TRUE(throws_with<IoError>("longer than the limit", [&] { read_file(folder / "f", 4); }));
  EXPECT_TRUE(throws_with<IoError>("limit of 1 MiB", [] { read_file("/dev/zero", 1 << 20); }));
}

TEST(File, ErrorsNameThePathAndTheCause) {
  const ScratchFolder folder;
  EXPECT_TRUE(throws_with<IoError>("absent: No such file", [&] { read_file(folder / "absent"); }));
  EXPECT_TRUE(throws_with<IoError>("Is a directory", [&] { read_file(folder.path()); }));
  EXPECT_TRUE(throws_with<IoError>("absent/f: No such file", [&] { replace_file(folder / "absent/f", ""); }));
  EXPECT_TRUE(throws_with<IoError>("/dev/full: No space", [] { File("/dev/full", File::Mode::append).write("x"); }));
}

TEST(File, LockExcludesOthersUntilClosed) {
  const ScratchFolder folder;
  File second(folder.path(), File::Mode::read);
  {
    File first(folder.path(), File::Mode::read);
    EXPECT_TRUE(first.try_lock());
    EXPECT_FALSE(second.try_lock());
  }
  EXPECT_TRUE(second.try_lock());
}

TEST(Replacement, ChangesNothingUnlessCommitted) {
  const ScratchFolder folder;
  replace_file(folder / "f", "old");
  {
    Replacement replacement(folder / "f");
    replacement.write("new");
    EXPECT_EQ(read_file(folder / "f"), "old");
  }
  EXPECT_EQ(read_file(folder / "f"), "old");
  EXPECT_EQ(std::distance(directory_iterator(folder.path()), {}), 1);
}

TEST(Replacement, KeepsPermissionsAndLinks) {
  namespace fs = std::filesystem;
  const ScratchFolder folder;
  replace_file(folder / "f", "old");
  fs::permissions(folder / "f", fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("f", folder / "link");
  replace_file(folder / "link", "new");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(read_file(folder / "f"), "new");
  EXPECT_EQ(fs::status(folder / "f").permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST(Replacement, WritesIntoAPipeAndLeavesItThere) {
  const ScratchFolder folder;
  ASSERT_EQ(::mkfifo((folder / "pipe").c_str(), 0600), 0);
  const std::jthread reader([&] { EXPECT_EQ(read_file(folder / "pipe"), "new"); });
  replace_file(folder / "pipe", "new");
  EXPECT_TRUE(std::filesystem::is_fifo(folder / "pipe"));
}

TEST(Replacement, RecognisesItsTemporaryFile) {
  const ScratchFolder folder;
  EXPECT_EQ(Replacement::target_of(folder / "f.json.partial-0123abcd"), folder / "f.json");
  EXPECT_EQ(Replacement::target_of(folder / "f.json"), std::nullopt);
}

}  // namespace
}  // namespace pullback::io
