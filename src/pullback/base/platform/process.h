// What the kernel tells of processes and of the processor.
#pragma once

#include <filesystem>
#include <string>

namespace pullback::detail {

std::filesystem::path own_program();
/// Makes the kernel kill this process when its parent ends.
void die_with_parent();
/// Also true of a process of which only the exit status is left.
bool has_ended(int process);

std::string processor_name();

}  // namespace pullback::detail
