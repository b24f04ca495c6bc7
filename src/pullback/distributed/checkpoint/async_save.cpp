#include "pullback/distributed/checkpoint/async_save.h"

#include "pullback/distributed/checkpoint/pending_saves.h"
#include "pullback/distributed/checkpoint/save.h"

namespace pullback::distributed {

std::shared_future<void> detail::write_checkpoint_in_background(Contribution own, Group group) {
  // The program may change its working directory meanwhile.
  if (!own.folder.empty()) own.folder = std::filesystem::absolute(own.folder);
  const std::filesystem::path folder = own.folder;
  return start_save(
      folder, group, [own = std::move(own)](Group duplicate) mutable { write_checkpoint(std::move(own), duplicate); });
}

std::shared_future<void> async_save_checkpoint(const std::filesystem::path& folder, const StateDict& tensors,
                                               const io::Metadata& values, Group group) {
  detail::Contribution own{folder, values};
  own.add(tensors, /*copies=*/true);
  return detail::write_checkpoint_in_background(std::move(own), group);
}

}  // namespace pullback::distributed
