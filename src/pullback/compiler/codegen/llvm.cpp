#include "pullback/compiler/codegen/llvm.h"

#include <dlfcn.h>
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/TargetMachine.h>

#include <array>
#include <filesystem>

#include "pullback/base/error.h"

namespace pullback::codegen {
namespace {

#ifdef __aarch64__
constexpr std::string_view kArchitecture = "AArch64";
#else
constexpr std::string_view kArchitecture = "X86";
#endif

/// A wheel bundles LLVM under a changed name. A stub library beside this one links to that copy, so opening the stub
/// loads it.
void* open_through_stub() {
  Dl_info own{};
  if (dladdr(reinterpret_cast<void*>(&open_through_stub), &own) == 0) return nullptr;
  const auto stub = std::filesystem::path(own.dli_fname).replace_filename("libpullback_llvm.so");
  return stub.is_absolute() ? dlopen(stub.c_str(), RTLD_LAZY | RTLD_LOCAL) : nullptr;
}

void* llvm_library() {
  static void* const library = [] {
    void* found = open_through_stub();
    if (found == nullptr) found = dlopen("libLLVM.so.19.1", RTLD_LAZY | RTLD_LOCAL);
    if (found == nullptr) {
      fail("compile needs LLVM 19, which could not be loaded ({}). On Debian: apt-get install libllvm19", dlerror());
    }
    return found;
  }();
  return library;
}

template <class Function>
Function* llvm_function(const char* name) {
  void* address = dlsym(llvm_library(), name);
  check(address != nullptr, "the LLVM library has no function {}", name);
  return reinterpret_cast<Function*>(address);
}

/// Looks up a function of LLVM's C API in the loaded library, with the type that LLVM's header declares.
#define PULLBACK_LLVM(name) llvm_function<decltype(LLVM##name)>("LLVM" #name)

std::string take_message(char* message) {
  std::string text = message != nullptr ? message : "";
  PULLBACK_LLVM(DisposeMessage)(message);
  return text;
}

void check_llvm(LLVMErrorRef error) {
  if (error == nullptr) return;
  char* message = PULLBACK_LLVM(GetErrorMessage)(error);
  const std::string text = message;
  PULLBACK_LLVM(DisposeErrorMessage)(message);
  fail("LLVM could not load generated code: {}", text);
}

template <class Opaque>
using Owned = std::unique_ptr<Opaque, void (*)(Opaque*)>;

LLVMMemoryBufferRef buffer_of(std::string_view bytes) {
  return PULLBACK_LLVM(CreateMemoryBufferWithMemoryRangeCopy)(bytes.data(), bytes.size(), "kernel");
}

}  // namespace

std::string llvm_version() {
  std::array<unsigned, 3> version{};
  PULLBACK_LLVM(GetVersion)(version.data(), &version[1], &version[2]);
  return fmt::format("{}.{}.{}", version[0], version[1], version[2]);
}

struct Llvm::State {
  std::string target;
  LLVMTargetMachineRef machine = nullptr;
  LLVMOrcLLJITRef jit = nullptr;
};

Llvm::Llvm() : state_(std::make_unique<State>()) {
  for (const char* part : {"TargetInfo", "Target", "TargetMC", "AsmPrinter"}) {
    llvm_function<void()>(fmt::format("LLVMInitialize{}{}", kArchitecture, part).c_str())();
  }
  const std::string triple = take_message(PULLBACK_LLVM(GetDefaultTargetTriple)());
  const std::string processor = take_message(PULLBACK_LLVM(GetHostCPUName)());
  const std::string features = take_message(PULLBACK_LLVM(GetHostCPUFeatures)());
  state_->target = fmt::format("LLVM {} {} {} {}", llvm_version(), triple, processor, features);

  LLVMTargetRef target = nullptr;
  char* message = nullptr;
  if (PULLBACK_LLVM(GetTargetFromTriple)(triple.c_str(), &target, &message) != 0) {
    fail("LLVM cannot make code for {}: {}", triple, take_message(message));
  }
  check_llvm(PULLBACK_LLVM(OrcCreateLLJIT)(&state_->jit, nullptr));
  state_->machine = PULLBACK_LLVM(CreateTargetMachine)(
      target, triple.c_str(), processor.c_str(), features.c_str(), LLVMCodeGenLevelLess, LLVMRelocPIC,
      LLVMCodeModelSmall);
}

Llvm::~Llvm() {
  PULLBACK_LLVM(DisposeTargetMachine)(state_->machine);
  PULLBACK_LLVM(ConsumeError)(PULLBACK_LLVM(OrcDisposeLLJIT)(state_->jit));
}

const std::string& Llvm::target() const { return state_->target; }

std::string Llvm::compile(std::string_view assembly) {
  const Owned<LLVMOpaqueContext> context(PULLBACK_LLVM(ContextCreate)(), PULLBACK_LLVM(ContextDispose));
  LLVMModuleRef module = nullptr;  // The context owns it.
  LLVMMemoryBufferRef made = nullptr;
  char* message = nullptr;
  if (PULLBACK_LLVM(ParseIRInContext)(context.get(), buffer_of(assembly), &module, &message) != 0 ||
      PULLBACK_LLVM(TargetMachineEmitToMemoryBuffer)(state_->machine, module, LLVMObjectFile, &message, &made) != 0) {
    fail("LLVM refused generated code: {}", take_message(message));
  }
  const Owned<LLVMOpaqueMemoryBuffer> object(made, PULLBACK_LLVM(DisposeMemoryBuffer));
  return {PULLBACK_LLVM(GetBufferStart)(made), PULLBACK_LLVM(GetBufferSize)(made)};
}

void* Llvm::link(std::string_view object, const std::string& name) {
  LLVMOrcJITDylibRef library = PULLBACK_LLVM(OrcLLJITGetMainJITDylib)(state_->jit);
  check_llvm(PULLBACK_LLVM(OrcLLJITAddObjectFile)(state_->jit, library, buffer_of(object)));
  LLVMOrcExecutorAddress address = 0;
  check_llvm(PULLBACK_LLVM(OrcLLJITLookup)(state_->jit, &address, name.c_str()));
  return reinterpret_cast<void*>(address);
}

#undef PULLBACK_LLVM

}  // namespace pullback::codegen
