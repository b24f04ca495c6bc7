#include "pullback/about/installation.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/utsname.h>

#include "pullback/base/error.h"
#include "pullback/base/parallel.h"
#include "pullback/base/platform/process.h"
#include "pullback/comm/transport.h"
#include "pullback/compiler/codegen/disk_cache.h"
#include "pullback/compiler/codegen/llvm.h"
#include "pullback/kernels/lapack/openblas.h"
#include "pullback/kernels/libraries.h"

namespace pullback {
namespace {

#ifdef __clang__
constexpr std::string_view kCompiler = "Clang " __clang_version__;
#else
constexpr std::string_view kCompiler = "GCC " __VERSION__;
#endif

std::string operating_system() {
  utsname names{};
  uname(&names);
  return fmt::format("{} {} {}", names.sysname, names.release, names.machine);
}

std::string or_why_not(std::string (*version)()) {
  try {
    return version();
  } catch (const Error& error) {
    return fmt::format("missing: {}", error.what());
  }
}

}  // namespace

std::string describe_installation() {
  const std::string cache = codegen::DiskCache::default_folder().string();
  const std::pair<std::string_view, std::string> facts[] = {
      {"Pullback", fmt::format("{}, built with {}", PULLBACK_VERSION, kCompiler)},
      {"System", operating_system()},
      {"Processor", detail::processor_name()},
      {"Kernels", kernels::instruction_set()},
      {"bfloat16", kernels::has_bfloat16_products() ? "native products" : "computed in float32"},
      {"Threads", std::to_string(num_threads())},
      {"oneDNN", kernels::onednn_version()},
      {"Highway", kernels::highway_version()},
      {"OpenBLAS", or_why_not(kernels::lapack::openblas_version)},
      {"LLVM", or_why_not(codegen::llvm_version)},
      {"MPI", or_why_not(comm::detail::mpi_version)},
      {"Kernel cache", cache.empty() ? "none" : cache},
  };
  std::string text;
  for (const auto& [name, fact] : facts) text += fmt::format("{:14}{}\n", name, fact);
  return text;
}

std::filesystem::path cmake_package_folder() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&cmake_package_folder), &library);
  auto folder = std::filesystem::weakly_canonical(library.dli_fname).parent_path() / "cmake" / "Pullback";
  check<IoError>(
      exists(folder), "there is no CMake package at {}, because this build was never installed", folder.string());
  return folder;
}

}  // namespace pullback
