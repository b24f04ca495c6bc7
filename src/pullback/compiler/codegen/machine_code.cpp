#include "pullback/compiler/codegen/machine_code.h"

#include <fmt/core.h>
#include <pthread.h>

#include <mutex>
#include <optional>
#include <unordered_map>

#include "pullback/base/hash.h"
#include "pullback/compiler/codegen/disk_cache.h"
#include "pullback/compiler/codegen/llvm.h"
#include "pullback/kernels/pointwise/pointwise.h"

namespace pullback::codegen {
namespace {

struct CodeLibrary {
  std::mutex mutex;
  std::optional<Llvm> llvm;
  DiskCache disk{DiskCache::default_folder()};
  std::unordered_map<std::string, Entry> entries;
};

/// Never destroyed: other threads may be running its code while the process ends.
CodeLibrary& code_library() {
  static CodeLibrary& library = *[] {
    const auto unlock = [] { code_library().mutex.unlock(); };
    pthread_atfork([] { code_library().mutex.lock(); }, unlock, unlock);
    return new CodeLibrary;
  }();
  return library;
}

}  // namespace

Entry machine_code(const LoopBody& loop_body) {
  CodeLibrary& library = code_library();
  std::string listing = to_string(loop_body);
  const std::scoped_lock lock(library.mutex);
  if (const auto known = library.entries.find(listing); known != library.entries.end()) return known->second;

  Llvm& llvm = library.llvm ? *library.llvm : library.llvm.emplace();
  const std::string name = fmt::format("kernel_{:016x}", stable_hash(listing));
  const std::string assembly = llvm_text(loop_body, name);
  const std::string key = fmt::format("Pullback {}\n{}\n{}", PULLBACK_VERSION, llvm.target(), assembly);
  std::optional<std::string> object = library.disk.find(key);
  if (!object) library.disk.store(key, object.emplace(llvm.compile(assembly)));
  return library.entries[std::move(listing)] = reinterpret_cast<Entry>(llvm.link(*object, name));
}

const kernels::PointwiseLoop* formula_kernels() {
  static const auto table = [] {
    std::array<kernels::PointwiseLoop, 2 * scalar::Formulas::kSize> loops{};
    for (size_t formula = 0; formula < scalar::Formulas::kSize; ++formula) {
      loops[2 * formula] = kernels::pointwise_kernel(formula).float32;
      loops[2 * formula + 1] = kernels::pointwise_kernel(formula).float64;
    }
    return loops;
  }();
  return table.data();
}

}  // namespace pullback::codegen
