#include "pullback/distributed/parallel/sparse_gradients.h"

#include "pullback/core/thread_state.h"
#include "pullback/distributed/collectives/collectives.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/sparse/coo.h"

namespace pullback::distributed::detail {
namespace {

/// What one rank has for one parameter. All is zero if it has no gradient.
struct GradientForm {
  int64_t is_dense;
  int64_t sparse_axes;
  int64_t entries;
};

/// Each member's form of each parameter's gradient. It coalesces this rank's sparse ones, so that they send less.
std::vector<std::vector<GradientForm>> exchange_forms(TensorList parameters, Group group) {
  std::vector<GradientForm> own(parameters.size());
  for (size_t i = 0; i < own.size(); ++i) {
    const Tensor grad = parameters[i].grad();
    own[i].is_dense = grad.defined() && grad.layout() == Layout::strided ? 1 : 0;
    if (!grad.defined() || own[i].is_dense != 0) continue;
    check<NotImplementedError>(
        grad.layout() == Layout::sparse_coo, "data parallelism takes dense and COO gradients only");
    parameters[i].set_grad(sparse::coalesce(grad));
    const Tensor indices = sparse::entries(parameters[i].grad()).indices;
    own[i] = {0, indices.size(0), indices.size(1)};
  }
  std::vector<std::vector<GradientForm>> all;
  for (const std::string& bytes :
       all_gather_bytes({reinterpret_cast<const char*>(own.data()), own.size() * sizeof(GradientForm)}, group))
    std::ranges::copy(bytes, reinterpret_cast<char*>(all.emplace_back(own.size()).data()));
  return all;
}

void average_entries(const Tensor& parameter, int64_t axes, IntList counts, Group group) {
  Tensors indices, values;
  for (const int64_t count : counts) {
    Shape shape{count};
    shape.append(parameter.shape().begin() + axes, parameter.shape().end());
    indices.push_back(empty({axes, count}, {.dtype = DType::int64}));
    values.push_back(empty(shape, parameter.options()));
  }
  Collective call{Collective::all_gather, group, indices, {indices[group.rank()], values[group.rank()]}};
  call.outputs.append(values.begin(), values.end());
  if (const Tensor grad = parameter.grad(); grad.defined())
    call.inputs = {sparse::entries(grad).indices, sparse::entries(grad).values};
  wait(start(call));
  parameter.set_grad(sparse::coalesce(
      sparse::detail::from_entries({cat(indices, 1), cat(values) / group.size(), false}, parameter.shape())));
}

}  // namespace

std::vector<bool> average_sparse_gradients(TensorList parameters, Group group) {
  const NoGrad no_grad;
  const std::vector<std::vector<GradientForm>> forms = exchange_forms(parameters, group);
  std::vector<bool> is_done(parameters.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    int64_t axes = 0;
    for (const auto& member : forms) axes = std::max(axes, member[i].sparse_axes);
    is_done[i] = axes > 0 && std::ranges::all_of(forms, [&](const auto& member) {
                   return member[i].is_dense == 0 && (member[i].sparse_axes == axes || member[i].sparse_axes == 0);
                 });
    if (is_done[i]) {
      Ints counts;
      for (const auto& member : forms) counts.push_back(member[i].entries);
      average_entries(parameters[i], axes, counts, group);
    } else if (const Tensor grad = parameters[i].grad(); grad.defined() && grad.layout() != Layout::strided) {
      parameters[i].set_grad(sparse::to_dense(grad));
    }
  }
  return is_done;
}

}  // namespace pullback::distributed::detail
