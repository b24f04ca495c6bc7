// The same range of several streams, as one piece of memory for MPI.
#pragma once

#include <optional>

#include "pullback/base/scratch.h"
#include "pullback/comm/communicator.h"
#include "pullback/distributed/collectives/stream.h"

namespace pullback::distributed::detail {

class Window {
 public:
  /// Covers up to `most` bytes of each stream, from `first` on. If `may_alias` and those lie one after the other, it is
  /// the streams' own memory.
  Window(const std::vector<Stream>& streams, size_t first, size_t most, bool may_alias)
      : streams_(streams), first_(first) {
    for (const Stream& stream : streams) {
      const size_t length = stream.length_at(first, most);
      pieces_.bytes.push_back(static_cast<int>(length));
      if (length == 0) continue;
      std::byte* address = stream.address_of(first, length);
      if (size_ == 0) pieces_.data = address;
      may_alias = may_alias && address != nullptr && address == pieces_.data + size_;
      size_ += length;
    }
    // MPI refuses a null buffer, even for no bytes.
    if (!may_alias || size_ == 0) pieces_.data = copy_.emplace(static_cast<int64_t>(size_) + 1).data();
  }

  const comm::detail::Pieces& pieces() const { return pieces_; }
  std::span<std::byte> bytes() const { return {pieces_.data, size_}; }

  void load() const { transfer(&Stream::read); }
  void store() const { transfer(&Stream::write); }

 private:
  void transfer(void (Stream::*copy)(size_t, std::span<std::byte>) const) const {
    std::byte* next = pieces_.data;
    for (size_t i = 0; copy_ && i < streams_.size(); next += pieces_.bytes[i++])
      (streams_[i].*copy)(first_, {next, static_cast<size_t>(pieces_.bytes[i])});
  }

  const std::vector<Stream>& streams_;
  size_t first_;
  size_t size_ = 0;
  comm::detail::Pieces pieces_;
  std::optional<Scratch<std::byte>> copy_;
};

}  // namespace pullback::distributed::detail
