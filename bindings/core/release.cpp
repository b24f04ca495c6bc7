#include "bindings/core/release.h"

#include <pthread.h>

#include <atomic>
#include <thread>

namespace pullback::python {
namespace {

std::atomic<bool> interpreter_is_ending = false;
std::atomic<int> releasing_threads = 0;

void wait_for_releases() {
  interpreter_is_ending = true;
  const nb::gil_scoped_release unlocked;
  while (releasing_threads > 0) std::this_thread::yield();
}

}  // namespace

void release_with_gil(FunctionRef<void()> release) {
  // Once the interpreter is gone, `PyGILState_Check` is true for every thread.
  if (PyGILState_GetThisThreadState() != nullptr && PyGILState_Check() != 0) {
    release();
    return;
  }
  ++releasing_threads;
  if (!interpreter_is_ending) {
    const nb::gil_scoped_acquire gil;
    release();
  }
  --releasing_threads;
}

void bind_release(nb::module_& /*module*/) {
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(wait_for_releases));
  pthread_atfork(nullptr, nullptr, [] { releasing_threads = 0; });
}

}  // namespace pullback::python
