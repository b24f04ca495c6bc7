// Files without a name, and the files that this process holds open.
#pragma once

#include <filesystem>

namespace pullback::detail {

/// A descriptor for writing to a new file in `folder` that has no name, and so vanishes with the process. It is -1 on
/// a file system without such files, such as NFS.
int open_nameless_file(const std::filesystem::path& folder);
/// Gives such a file its name. On failure it returns false and sets `errno`.
bool name_file(int descriptor, const std::filesystem::path& path);

/// Whether this process has a descriptor through which it can write to the file.
bool is_open_for_writing(const std::filesystem::path& path);
/// Whether this process has mapped the file, so that writing to it would change the tensors over that memory.
bool is_mapped(const std::filesystem::path& path);

}  // namespace pullback::detail
