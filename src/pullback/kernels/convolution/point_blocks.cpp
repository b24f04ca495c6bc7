#include "pullback/kernels/convolution/point_blocks.h"

namespace pullback::kernels {

void find_runs(const CorrelatedImages& images, const Triple& points, std::span<const Tap> taps, PointBlock block,
               std::vector<PointRun>& runs) {
  runs.clear();
  const int64_t pixel = images.position_stride;
  PointCursor cursor(images, points, block.first);
  for (int64_t done = 0, count = 0; done < block.count; done += count, cursor.advance(count)) {
    // The runs end wherever any tap enters or leaves the image.
    count = std::min(cursor.left_in_line(), block.count - done);
    for (const Tap& tap : taps) {
      const auto [begin, end] = points_inside(tap, cursor.at(), count);
      if (begin < end) count = begin > 0 ? begin : end;
    }
    const uint64_t origin = cursor.origin();
    for (int64_t i = 0; i < std::ssize(taps); ++i) {
      const auto [begin, end] = points_inside(taps[i], cursor.at(), count);
      const PointRun run{
          done, count, i, 1, begin < end, begin < end ? static_cast<int64_t>(origin + taps[i].distance) : 0};
      PointRun* const last = !runs.empty() && runs.back().is_inside == run.is_inside ? &runs.back() : nullptr;
      if (last != nullptr && i > 0 && (!run.is_inside || last->element + last->taps * pixel == run.element)) {
        ++last->taps;
      } else if (last != nullptr && taps.size() == 1 &&
                 last->element + last->count * images.step[2] * pixel == run.element) {
        last->count += count;
      } else {
        runs.push_back(run);
      }
    }
  }
}

bool lies_in_place(const Correlation& c, const CorrelatedImages& images, std::span<const Tap> taps, PointBlock block) {
  const int64_t positions = volume_of(c.points);
  return taps.size() == 1 && taps[0].offset == Triple{} && images.size == c.points && images.step == Triple{1, 1, 1} &&
         (images.channels_last || block.first % positions + block.count <= positions);
}

}  // namespace pullback::kernels
