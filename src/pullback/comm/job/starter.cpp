#include "pullback/comm/job/starter.h"

#include <sys/wait.h>

#include "pullback/base/platform/process.h"

namespace pullback::comm::job {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Starter::Starter(Command command, bool is_mpirun, const CaughtSignals& signals) : is_mpirun_(is_mpirun) {
  const std::vector<char*> words = pointers_to(command.words), variables = pointers_to(command.variables);
  // Outside the terminal's session, mpirun would not read from it, and a rank would read even from the background.
  const bool relays_input = isatty(STDIN_FILENO) != 0;
  // mpirun makes terminals for its ranks. If it met a broken pipe itself, it would kill them.
  const bool relays_output = is_mpirun || isatty(STDOUT_FILENO) == 0;
  const pid_t launcher = getpid();
  sigset_t all, none, previous;
  sigfillset(&all);
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  process_ = fork();
  if (process_ == 0) {
    setsid();
    // A supervisor looks out for the end of its parent, and then also kills the children of its rank.
    if (is_mpirun) pullback::detail::die_with_parent();
    if (relays_input) dup2(input.reader(), STDIN_FILENO);
    if (relays_output) dup2(output.writer(), STDOUT_FILENO);
    dup2(errors.writer(), STDERR_FILENO);
    signals.reset_in_child();
    pthread_sigmask(SIG_SETMASK, &none, nullptr);
    if (getppid() == launcher) execve(words[0], words.data(), variables.data());
    _exit(127);
  }
  const int error = errno;
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (process_ < 0) fail("cannot start {}: {}", words[0], std::strerror(error));
  input.close_reader();
  if (!relays_input) input.close_writer();
  output.close_writer();
  errors.close_writer();
}

Starter::~Starter() {
  if (status_) return;
  kill();
  while (waitpid(process_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

void Starter::forward(int number) const {
  if (status_) return;
  if (is_mpirun_) {
    ::kill(process_, number);
  } else {
    killpg(process_, number == SIGTSTP ? SIGSTOP : number);
  }
}

void Starter::abort() const {
  if (!is_mpirun_) {
    kill();
  } else if (!status_) {
    ::kill(process_, SIGTERM);
  }
}

void Starter::kill() const {
  if (status_) return;
  ::kill(process_, SIGKILL);  // It may not have made its process group yet.
  killpg(process_, SIGKILL);
}

std::optional<int> Starter::status() {
  if (int status = 0; !status_ && waitpid(process_, &status, WNOHANG) == process_) status_ = status;
  return status_;
}

}  // namespace pullback::comm::job
