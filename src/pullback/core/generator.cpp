#include "pullback/core/generator.h"

#include <random>

namespace pullback {

Generator& default_generator() {
  static Generator generator([] {
    std::random_device entropy;
    return uint64_t{entropy()} << 32 | entropy();
  }());
  return generator;
}

}  // namespace pullback
