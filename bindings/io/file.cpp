// Replacing a file atomically, for `save` and for downloads, and reading safetensors files for `load`.
#include "pullback/io/file.h"

#include <nanobind/stl/filesystem.h>

#include <cerrno>
#include <optional>

#include "bindings/casters.h"
#include "pullback/io/safetensors.h"

namespace pullback::python {
namespace {

/// Python closes it by name, because a traceback can keep the object itself alive for long after a failure.
struct OpenReplacement {
  std::filesystem::path path;
  std::optional<io::Replacement> file;
};

/// Runs `action` without the GIL. A failure is raised as Python's own file functions would, such as PermissionError.
template <class Action>
void with_os_errors(const std::filesystem::path& path, const Action& action) {
  try {
    const nb::gil_scoped_release released;
    action();
  } catch (const io::FileError& error) {
    errno = error.code;
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, path.c_str());
    throw nb::python_error();
  }
}

io::Replacement& file_of(OpenReplacement& self) {
  if (!self.file) fail<ValueError>("the replacement of {} has been closed", self.path.native());
  return *self.file;
}

}  // namespace

void bind_files(nb::module_& module) {
  module.def("_load_safetensors", [](const std::filesystem::path& path) {
    StateDict tensors;
    with_os_errors(path, [&] { tensors = io::load_safetensors(path).tensors; });
    return std::vector<std::pair<std::string, Tensor>>(tensors.begin(), tensors.end());
  });
  nb::class_<OpenReplacement>(module, "_Replacement")
      .def(nb::init<std::filesystem::path>())
      .def("open",
           [](OpenReplacement& self) {
             with_os_errors(self.path, [&] { self.file.emplace(self.path); });
             return file_of(self).descriptor();
           })
      .def("commit",
           [](OpenReplacement& self) { with_os_errors(self.path, [&] { file_of(self).commit_into_open_file(); }); })
      .def("close", [](OpenReplacement& self) { self.file.reset(); });
}

}  // namespace pullback::python
