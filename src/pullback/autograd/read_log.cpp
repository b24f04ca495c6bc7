#include "pullback/autograd/read_log.h"

#include "pullback/core/thread_state.h"

namespace pullback::autograd::detail {

void ReadLog::run(TensorList arguments, FunctionRef<void()> function) {
  for (const Tensor& argument : arguments) ignored_.insert(&argument.impl()->storage->root());
  outer_ = pullback::detail::thread_state.read_log;
  {
    const Scoped logging(pullback::detail::thread_state.read_log, this);
    function();
  }
  logged_ = ignored_ = std::unordered_set<const Storage*>();
  std::erase_if(reads_, [](const Read& read) {
    return read.storage->use_count() == 1 || read.storage->version() != read.version;
  });
}

void ReadLog::note_operands(const Call& call) {
  if (call.op.is_view()) return;
  for (size_t i = call.op.first_is_model && !call.in_place ? 1 : 0; i < call.args.size(); ++i) {
    for (const Tensor& tensor : call.args[i].tensors()) {
      const Ref<Storage>& storage = tensor.impl()->storage;
      if (tensor.impl()->is_number || ignored_.contains(&storage->root()) || !logged_.insert(storage.get()).second)
        continue;
      reads_.push_back({storage, storage->version(), tensor.dtype(), tensor.shape().copy(), &call.op});
    }
  }
  if (outer_ != nullptr) outer_->note_operands(call);
}

void ReadLog::note_results(const Call& call, TensorList results) {
  if (call.op.is_view() || call.in_place) return;
  for (const Tensor& result : results) {
    if (result.defined()) ignored_.insert(&result.impl()->storage->root());
  }
  if (outer_ != nullptr) outer_->note_results(call, results);
}

void ReadLog::check_unchanged() const {
  for (const Read& read : reads_) {
    check(read.storage->version() == read.version,
          "checkpoint: the {} tensor of shape {} that {} read in the first run has been modified by an inplace "
          "operation since, so the second run would compute other values. Write to it after the backward pass, or give "
          "the function a clone()",
          read.dtype, read.shape, read.reader->public_name());
  }
}

}  // namespace pullback::autograd::detail
