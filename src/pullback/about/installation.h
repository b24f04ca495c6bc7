// What a bug report should say about the machine and the libraries.
#pragma once

#include <filesystem>
#include <string>

namespace pullback {

/// Lines for people to read, whose form may change. It loads LLVM and MPI, and says so if one is missing.
std::string describe_installation();

/// The folder that holds `PullbackConfig.cmake`, beside the installed library.
std::filesystem::path cmake_package_folder();

}  // namespace pullback
