#include "pullback/autograd/preserving_hooks.h"

#include "pullback/autograd/history.h"

namespace pullback::autograd {
namespace {

class Preserved final : public Packed {
 public:
  explicit Preserved(const Tensor& tensor) : saved_(tensor, detail::SavedTensor::Reader::op) {
    saved_.preserve(tensor);
  }
  Tensor unpack() override { return saved_.unpack(nullptr, /*with_history=*/false); }

 private:
  detail::SavedTensor saved_;
};

}  // namespace

Ref<Packed> PreservingHooks::pack(const Tensor& tensor) {
  // A tensor without memory of its own cannot be watched for writes, so it is copied at once.
  const bool has_memory = !tensor.impl()->wrapper && tensor.device() == Device::cpu && tensor.sym_numel() > 0;
  return make_ref<Preserved>(has_memory ? detail::without_history(tensor) : tensor.clone());
}

}  // namespace pullback::autograd
