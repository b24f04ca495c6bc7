// A picture of a sharding, as a table.
#include <fmt/format.h>

#include <map>

#include "pullback/distributed/dtensor/dtensor.h"

namespace pullback::distributed {

std::string draw_sharding(const Tensor& dtensor) {
  check<ValueError>(dtensor.dim() == 1 || dtensor.dim() == 2,
                    "only the sharding of a vector or a matrix can be drawn, got shape {}", dtensor.shape());
  const Mesh& mesh = mesh_of(dtensor);
  using Span = std::pair<int64_t, int64_t>;
  std::map<Span, std::map<Span, std::vector<int>>> owners;
  const std::vector<int> ranks = mesh.ranks();
  for (int place = 0; place < mesh.size(); ++place) {
    std::array<detail::Range, 2> ranges{{{0, dtensor.size(0)}, {0, dtensor.dim() > 1 ? dtensor.size(1) : 1}}};
    for (int dim = 0, stride = mesh.size(); dim < mesh.dims(); ++dim) {
      stride /= mesh.size(dim);
      const Placement placement = placements_of(dtensor)[dim];
      if (placement.kind == Placement::shard)
        ranges.at(placement.axis) =
            detail::shard_of(ranges.at(placement.axis), mesh.size(dim), place / stride % mesh.size(dim));
    }
    const auto span = [&](size_t axis) { return Span(ranges[axis].first, ranges[axis].first + ranges[axis].length); };
    if (ranges[0].length > 0 && ranges[1].length > 0) owners[span(0)][span(1)].push_back(ranks[place]);
  }

  std::vector<std::vector<std::string>> table{{""}};
  for (const auto& [rows, cells] : owners) {
    table.push_back({fmt::format("rows {}:{}", rows.first, rows.second)});
    for (const auto& [columns, holders] : cells) {
      if (table.size() == 2)
        table[0].push_back(dtensor.dim() > 1 ? fmt::format("columns {}:{}", columns.first, columns.second) : "");
      table.back().push_back(fmt::format("rank {}", fmt::join(holders, ", ")));
    }
  }
  size_t width = 0;
  for (const auto& row : table) width = std::max(width, std::ranges::max(row, {}, &std::string::size).size());
  std::string text;
  for (const auto& row : table) {
    for (const std::string& cell : row) text += fmt::format("{:<{}} | ", cell, width);
    text.back() = '\n';
  }
  return text;
}

}  // namespace pullback::distributed
