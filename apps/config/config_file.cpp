#include "apps/config/config_file.h"

#include "pullback/pullback.h"

namespace pullback::apps {

std::string read_config_text(const std::filesystem::path& path) {
  try {
    return io::decode_text(io::read_file(path, io::kMostDescriptionBytes), path.native());
  } catch (const ValueError& error) {
    fail<ValueError>("{}; save it as UTF-8", error.what());
  }
}

}  // namespace pullback::apps
