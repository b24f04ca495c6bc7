#include "pullback/kernels/lapack/openblas.h"

#include <dlfcn.h>
#include <omp.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "pullback/base/error.h"
#include "pullback/base/thread_team.h"

namespace pullback::kernels::lapack {
namespace {

/// OpenBLAS chooses kernels by the processor's model number, and takes a model that is newer than itself for an ancient
/// one. So they are chosen here by its features instead. Null leaves the choice to OpenBLAS.
const char* kernels_for_processor() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
    return "SkylakeX";
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return __builtin_cpu_is("amd") ? "Zen" : "Haswell";
#endif
  return nullptr;
}

/// A wheel bundles OpenBLAS under a changed name, and a stub library beside this one links to that copy. Without a
/// stub, the library is the one that the build found. Its symbols stay local, because NumPy has an OpenBLAS of its own.
void* open_openblas() {
  constexpr int kFlags = RTLD_NOW | RTLD_LOCAL;
  if (Dl_info own{}; dladdr(reinterpret_cast<void*>(&open_openblas), &own) != 0) {
    const auto stub = std::filesystem::path(own.dli_fname).replace_filename("libpullback_openblas.so");
    if (void* found = stub.is_absolute() ? dlopen(stub.c_str(), kFlags) : nullptr) return found;
  }
  return dlopen(PULLBACK_OPENBLAS_LIBRARY, kFlags);
}

void* openblas_library() {
  static void* const library = [] {
    constexpr const char* kVariable = "OPENBLAS_CORETYPE";
    const char* chosen = std::getenv(kVariable) == nullptr ? kernels_for_processor() : nullptr;
    if (chosen != nullptr) setenv(kVariable, chosen, 0);
    void* found = open_openblas();
    if (chosen != nullptr) unsetenv(kVariable);
    if (found == nullptr) {
      fail("linalg needs OpenBLAS, which could not be loaded ({}). On Debian: apt-get install libopenblas0-openmp",
           dlerror());
    }
    return found;
  }();
  return library;
}

void* openblas_symbol(const std::string& name) {
  void* address = dlsym(openblas_library(), name.c_str());
  check(address != nullptr, "the OpenBLAS library has no function {}", name);
  return address;
}

std::string openblas_text(const std::string& function) {
  return reinterpret_cast<const char* (*)()>(openblas_symbol(function))();
}

}  // namespace

std::string openblas_version() {
  const std::string words = openblas_text("openblas_get_config");  // "OpenBLAS 0.3.21 ..."
  const size_t start = words.find(' ') + 1;
  return fmt::format("{}, with kernels for {}", words.substr(start, words.find(' ', start) - start),
                     openblas_text("openblas_get_corename"));
}

void* routine_named(const std::string& name) { return openblas_symbol(name + "_"); }

// OpenBLAS's OpenMP build asks OpenMP for the number of threads at each call, and takes one inside a parallel region.
void over_batch(int64_t count, double work, FunctionRef<void(int64_t, int64_t)> body) {
  constexpr double kWorkPerCall = 500, kWorkPerThread = 20'000, kWorkWorthSharing = 2'000'000;
  constexpr int64_t kMostCallers = 128;  // OpenBLAS has a fixed number of buffers, and each caller takes one.
  if (count == 0) return;
  openblas_library();
  const LentThreads threads;
  if (work >= kWorkWorthSharing && count < threads.count()) {
    // A change in the number of threads frees buffers, which no other caller may be using.
    static std::mutex shared_buffers;
    const std::scoped_lock lock(shared_buffers);
    body(0, count);
    return;
  }
  omp_set_num_threads(1);
  const auto grain = static_cast<int64_t>(kWorkPerThread / (work + kWorkPerCall)) + 1;
  parallel_for(count, std::max(grain, count / kMostCallers + 1), body);
}

}  // namespace pullback::kernels::lapack
