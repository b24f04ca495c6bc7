#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pullback/base/thread_team.h"

namespace pullback {
namespace {

/// Exits with the number of threads that a forked child gets when it asks for two.
[[noreturn]] void lend_threads_then_fork() {
  set_num_threads(2);
  {
    const LentThreads threads;
  }
  if (fork() == 0) {
    set_num_threads(2);
    _exit(num_threads());
  }
  int status = 0;
  wait(&status);
  _exit(WEXITSTATUS(status));
}

TEST(Parallel, ForkedChildKeepsOutOfAPoolThatALibraryHasStarted) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, in which nothing else has started the pool.
  EXPECT_EXIT(lend_threads_then_fork(), testing::ExitedWithCode(1), "");
}

}  // namespace
}  // namespace pullback
