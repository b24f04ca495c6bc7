#include "pullback/comm/agreement.h"

#include <fmt/format.h>

#include <algorithm>

namespace pullback::comm::detail {
namespace {

struct Claim {
  uint64_t call;
  uint64_t layout;
  uint64_t bytes;
  int64_t rank;

  friend auto operator<=>(const Claim&, const Claim&) = default;
};

/// What is known of some members. It holds only extremes, so it does no harm to hear of a member twice.
struct Summary {
  Claim lowest;
  Claim highest;
  Intent pieces;

  void include(const Summary& other) {
    lowest = std::min(lowest, other.lowest);
    highest = std::max(highest, other.highest);
    pieces.shortest_piece = std::min(pieces.shortest_piece, other.pieces.shortest_piece);
    pieces.longest_piece = std::max(pieces.longest_piece, other.pieces.longest_piece);
  }

  void check_agreed(std::string_view name) const {
    check<MismatchError>(
        lowest.call == highest.call, "{}: rank {} is in another call than rank {}", name, highest.rank, lowest.rank);
    check<MismatchError>(
        lowest.layout == highest.layout,
        "{}: rank {} has {} bytes where rank {} has {}. Their shapes, dtypes or order of calls differ", name,
        highest.rank, highest.bytes, lowest.rank, lowest.bytes);
  }
};

struct Summaries {
  Summary known;
  Summary heard = {};
};

Transfer transfer_of(int rank, Summary& summary) {
  return {rank, reinterpret_cast<std::byte*>(&summary), sizeof(Summary)};
}

}  // namespace

std::shared_ptr<const Intent> add_agreement(Operation& operation, const Intent& intent, Address address,
                                            std::shared_ptr<const std::vector<int>> ranks, int member) {
  const auto size = static_cast<int>(ranks->size());
  const auto rank_at = [ranks = std::move(ranks), member, size](int distance) {
    return (*ranks)[((member + distance) % size + size) % size];
  };
  const Claim own{intent.call, intent.layout, intent.bytes, rank_at(0)};
  const auto summaries = std::make_shared<Summaries>(Summary{own, own, intent});
  for (int distance = 1; distance < size; distance *= 2) {
    operation.rounds.push_back({
        .address = address,
        .sends = {transfer_of(rank_at(distance), summaries->known)},
        .receives = {transfer_of(rank_at(-distance), summaries->heard)},
        .then =
            [summaries, name = operation.name, is_last = 2 * distance >= size] {
              summaries->known.include(summaries->heard);
              if (is_last) summaries->known.check_agreed(name);
            },
        .suspects =
            [=] {
              std::vector<int> suspects;
              for (int back = distance; back < std::min(2 * distance, size); ++back) suspects.push_back(rank_at(-back));
              std::ranges::sort(suspects);
              return suspects;
            },
    });
  }
  return {summaries, &summaries->known.pieces};
}

}  // namespace pullback::comm::detail
