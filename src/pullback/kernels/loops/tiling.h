// Cuts an elementwise loop nest into tiles that fit the L1 cache, and shares them among threads.
#pragma once

#include "pullback/base/parallel.h"
#include "pullback/kernels/loops/loop_nest.h"

namespace pullback::kernels {

/// The most elements in a tile that may need a buffer.
inline constexpr int64_t kTileElements = 1024;
/// The same for a piece of a row along which every operand is contiguous or repeats.
inline constexpr int64_t kLongTileElements = 8192;

struct Tile {
  int64_t rows;
  int64_t columns;
  const Offsets& offsets;  ///< The offsets of the tile's first element.
};

/// Tiles follow the output's order in memory. A tile is a piece of one row if rows are long, several whole rows if they
/// are short, and a square if an input is transposed, so that each cache line that it touches is used up.
class Tiling {
 public:
  /// When operands pass through a buffer.
  enum class Buffers : uint8_t {
    never,       ///< The kernel takes any strides, so a tile may have several long rows.
    if_strided,  ///< Where a tile is not one run.
    always,      ///< Some operand needs a conversion.
  };

  /// Takes the strides of the output, then those of the inputs.
  Tiling(Extents shape, std::span<const int64_t* const> strides, Buffers buffers);

  int64_t row_stride(size_t operand) const { return rows_.strides[operand]; }
  int64_t column_stride(size_t operand) const { return columns_.strides[operand]; }

  /// Whether the operand's part of each tile is one contiguous run.
  bool is_contiguous(size_t operand) const {
    return (tile_columns_ == 1 || column_stride(operand) == 1) &&
           (tile_rows_ == 1 || row_stride(operand) == tile_columns_);
  }

  /// Whether the operand has a single element in each tile.
  bool is_repeated(size_t operand) const {
    return column_stride(operand) == 0 && (tile_rows_ == 1 || row_stride(operand) == 0);
  }

  /// Calls `body(begin, end)` with ranges of tiles, on threads that each get at least `grain` elements.
  template <class Body>
  void share(int64_t grain, const Body& body) const {
    const int64_t tiles = count_points(tiles_);
    parallel_for(tiles, elements_ < 2 * grain ? tiles + 1 : count_steps(grain * tiles, elements_), body);
  }

  template <class Body>
  void for_each(int64_t begin, int64_t end, const Body& body) const {
    for (Cursor cursor(tiles_, begin); begin < end; ++begin, cursor.next()) {
      body(Tile{.rows = std::min(tile_rows_, rows_.size - cursor.index(1) * tile_rows_),
                .columns = std::min(tile_columns_, columns_.size - cursor.index(0) * tile_columns_),
                .offsets = cursor.offsets()});
    }
  }

 private:
  LoopNest tiles_;
  int64_t elements_;
  Loop columns_;
  Loop rows_;
  int64_t tile_columns_ = 1;
  int64_t tile_rows_ = 1;
};

}  // namespace pullback::kernels
