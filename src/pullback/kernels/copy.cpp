#include "pullback/kernels/copy.h"

#include <array>

#include "pullback/kernels/loops/convert.h"
#include "pullback/kernels/loops/tiling.h"

namespace pullback::kernels {

void copy(Extents shape, const Strided& out, const Strided& source) {
  if (out.data == source.data && out.dtype == source.dtype) return;
  const Tiling tiling(shape, std::array{out.strides, source.strides}, Tiling::Buffers::never);
  const Converter convert = converter(out.dtype, source.dtype);
  tiling.share(kElementsPerThread, [&](int64_t begin, int64_t end) {
    tiling.for_each(begin, end, [&](const Tile& tile) {
      convert(
          tile.rows, tile.columns, {element_at(out, tile.offsets[0]), tiling.row_stride(0), tiling.column_stride(0)},
          {element_at(source, tile.offsets[1]), tiling.row_stride(1), tiling.column_stride(1)});
    });
  });
}

}  // namespace pullback::kernels
