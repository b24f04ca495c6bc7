#include "apps/train/launcher.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <thread>

#include "apps/report/console.h"
#include "apps/run/settings.h"
#include "apps/train/interrupt.h"
#include "pullback/pullback.h"

namespace pullback::apps {

int run_ranks(int64_t ranks, std::span<char*> arguments) {
  check<UsageError>(ranks <= 1024, "these flags ask for {} ranks, but one machine can start at most 1024", ranks);
  std::vector<std::string> program{pullback::detail::own_program()};
  program.insert(program.end(), arguments.begin(), arguments.end());
  const comm::LaunchOptions options{.ranks_per_host = static_cast<int>(ranks), .quiet = true};
  const pid_t launcher = ::fork();
  check(launcher >= 0, "cannot start the ranks: {}", std::strerror(errno));
  if (launcher == 0) {
    // mpirun gives each rank a terminal, even if its own output goes to a file, where a progress bar is unwanted.
    if (!terminal_width()) ::setenv("TERM", "dumb", 1);
    ::setsid();
    ::dup2(::open("/dev/null", O_RDONLY), STDIN_FILENO);
    comm::end_with_launcher();
    comm::launch(options, program);
  }

  const InterruptGuard interrupts;
  int status = 0;
  for (bool asked = false; ::waitpid(launcher, &status, WNOHANG) == 0;) {
    if (interrupts.signal() != 0 && !std::exchange(asked, true)) ::kill(launcher, kStopRequest);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  if (code == 128 + kStopRequest) return 128 + (interrupts.signal() != 0 ? interrupts.signal() : kStopRequest);
  check(code < 128 + NSIG, "mpirun has failed with status {}", code);
  check(code <= 128, "a rank was ended by signal {} ({}); continue from the last checkpoint with --resume", code - 128,
        ::strsignal(code - 128));
  return code;
}

}  // namespace pullback::apps
