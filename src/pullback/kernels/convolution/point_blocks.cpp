#include "pullback/kernels/convolution/point_blocks.h"

namespace pullback::kernels {

bool find_runs(const CorrelatedImages& images, const Triple& points, std::span<const Tap> taps, PointBlock block,
               std::vector<PointRun>& runs) {
  runs.clear();
  const int64_t step = images.step[2] * images.position_stride;
  PointCursor cursor(images, points, block.first);
  int64_t covered = 0;
  for (int64_t done = 0; done < block.count;) {
    const int64_t count = std::min(cursor.left_in_line(), block.count - done);
    const uint64_t origin = cursor.origin();
    for (int64_t i = 0; i < std::ssize(taps); ++i) {
      const auto [begin, end] = points_inside(taps[i], cursor.at(), count);
      if (begin >= end) continue;
      const PointRun run{done + begin, end - begin, i, static_cast<int64_t>(origin + taps[i].distance + begin * step)};
      covered += run.count;
      PointRun* const last = runs.empty() ? nullptr : &runs.back();
      if (last != nullptr && last->tap == i && last->point + last->count == run.point &&
          last->element + last->count * step == run.element) {
        last->count += run.count;
      } else {
        runs.push_back(run);
      }
    }
    done += count;
    cursor.advance(count);
  }
  return covered < block.count * std::ssize(taps);
}

bool lies_in_place(const Correlation& c, const CorrelatedImages& images, std::span<const Tap> taps, PointBlock block) {
  const int64_t positions = volume_of(c.points);
  return taps.size() == 1 && taps[0].offset == Triple{} && images.size == c.points && images.step == Triple{1, 1, 1} &&
         (c.channels_last || block.first % positions + block.count <= positions);
}

}  // namespace pullback::kernels
