#include "pullback/base/platform/control_groups.h"

#include <fstream>

namespace pullback::detail {

std::vector<std::filesystem::path> control_groups(const std::string& controller, const std::filesystem::path& mount,
                                                  const std::filesystem::path& membership) {
  // A container sees its own control group at the root of the mount, whatever that group's path is on the host.
  std::vector<std::filesystem::path> groups{mount, mount / controller};
  const std::string listed = "," + controller + ",";
  std::ifstream lines(membership);
  // Each line is "number:controllers:path". Version 2 names no controllers.
  for (std::string number, controllers, path;
       std::getline(lines, number, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(listed) == std::string::npos) continue;
    std::filesystem::path group = controllers.empty() ? mount : mount / controller;
    for (const auto& part : std::filesystem::path(path).relative_path()) groups.push_back(group /= part);
  }
  return groups;
}

}  // namespace pullback::detail
