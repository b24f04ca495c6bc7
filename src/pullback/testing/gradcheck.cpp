#include "pullback/testing/gradcheck.h"

#include "pullback/autograd/engine/engine.h"
#include "pullback/autograd/forward_mode/forward_mode.h"
#include "pullback/autograd/function/custom_function.h"
#include "pullback/autograd/history.h"
#include "pullback/core/generator.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/random/rand.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/shape/view_as_real.h"
#include "pullback/sparse/coo.h"
#include "pullback/transforms/jacobian.h"
#include "pullback/transforms/vmap.h"

namespace pullback::autograd {
namespace {

constexpr TensorOptions kDoubles{.dtype = DType::float64};

Tensor parts_of(const Tensor& tensor) { return tensor.is_complex() ? view_as_real(tensor) : tensor; }
int64_t count_of(const Tensor& tensor) { return tensor.numel() * (tensor.is_complex() ? 2 : 1); }

/// A copy of the real numbers in a tensor, as a vector of doubles.
Tensor as_vector(const Tensor& tensor) {
  return parts_of(sparse::to_dense(tensor.detach())).flatten().to(DType::float64).clone();
}

/// The inverse of `as_vector`.
Tensor shaped_like(const Tensor& tensor, const Tensor& vector) {
  Shape shape = tensor.shape().copy();
  if (!tensor.is_complex()) return vector.view(shape);
  shape.push_back(2);
  return pullback::detail::as_complex(vector.view(shape));
}

/// Compares u · J · v for directions u of each output and v of each input: all unit vectors, or one random pair.
class Checker {
 public:
  Checker(func::Differentiated function, TensorList inputs, const GradcheckOptions& options)
      : function_(function), options_(options), inputs_(inputs.begin(), inputs.end()), outputs_(evaluate(inputs)) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].defined() || !inputs[i].is_inexact() || !inputs[i].requires_grad()) continue;
      varied_.push_back({i, directions_of(inputs[i])});
      targets_.push_back(inputs[i]);
    }
    check<ValueError>(!varied_.empty(), "gradcheck expects at least one input tensor to require gradient");
    for (const Tensor& output : outputs_) output_directions_.push_back(directions_of(output));
    for (Varied& input : varied_)
      input.numerical = projections(input, [&](const Tensor& v) { return differences(input.position, v); });
  }

  void check_reverse() const {
    const bool has_history = std::ranges::any_of(outputs_, &Tensor::requires_grad);
    for (size_t o = 0; o < outputs_.size(); ++o) {
      const Tensor& output = outputs_[o];
      if (output.numel() == 0 || (has_history && !output.requires_grad())) continue;
      const Tensors rows = pull_each(o), again = pull_each(o);
      const auto pull_one = [&](TensorList seed) { return pull(output, seed[0]); };
      const Tensors at_once = options_.batched_reverse ? func::vmap(pull_one, output_directions_[o]) : rows;
      for (size_t n = 0; n < varied_.size(); ++n) {
        compare("", o, varied_[n], rows[n].mm(varied_[n].directions.t()));
        check<GradcheckError>(rows[n].allclose(again[n], 0, options_.repeat_tolerance),
                              "Backward is not reentrant: running it twice gave different gradients");
        check<GradcheckError>(
            at_once[n].allclose(rows[n]), "batched gradients mismatch for output {} with respect to input {}", o,
            varied_[n].position);
      }
    }
  }

  /// Random directions would miss a backward that ignores its gradient.
  void check_zero_seeds() const {
    for (const Tensor& output : outputs_) {
      check<GradcheckError>(
          are_zero(pull(output, zeros({count_of(output)}, kDoubles))), "backward not multiplied by grad_output");
    }
  }

  void check_undefined_seeds() const {
    const CustomFunction without_gradient(
        "NoGradient", [](Context&, TensorList x) { return Tensors{sparse::to_dense(x[0]).clone()}; },
        [](Context&, TensorList) { return Tensors{Tensor()}; });
    for (const Tensor& output : outputs_) {
      if (!output.requires_grad()) continue;
      Tensors grads;
      try {
        grads = grad(real(without_gradient(output)[0].sum()), targets_, {}, {.retain_graph = true});
      } catch (const std::exception& error) {
        fail<GradcheckError>("Expected backward function to handle undefined output grads, but: {}", error.what());
      }
      check<GradcheckError>(
          are_zero(grads), "Expected all input grads to be undefined or zero when output grads are undefined");
    }
  }

  void check_forward() const {
    for (const Varied& input : varied_) {
      const Tensors found = projections(input, [&](const Tensor& v) { return push(input.position, v); });
      for (size_t o = 0; o < found.size(); ++o) compare(" in forward mode", o, input, found[o]);
      if (options_.batched_forward) check_batched_forward(input);
    }
  }

 private:
  struct Varied {
    size_t position;
    Tensor directions;  ///< A row for each v.
    Tensors numerical;  ///< The `projections` of the finite differences.
  };

  static bool are_zero(TensorList grads) {
    return std::ranges::none_of(
        grads, [](const Tensor& each) { return each.defined() && as_vector(each).abs().gt(0).any().item<bool>(); });
  }

  Tensors evaluate(TensorList inputs) const {
    Tensors found;
    for (const Tensor& output : function_(inputs).values) {
      if (output.defined() && output.is_inexact()) found.push_back(output);
    }
    return found;
  }

  Tensors evaluate_with(size_t position, const Tensor& input) const {
    Tensors inputs = inputs_;
    inputs[position] = input;
    return evaluate(inputs);
  }

  Tensor directions_of(const Tensor& tensor) {
    if (!options_.fast || tensor.numel() == 0) return eye(count_of(tensor), {}, kDoubles);
    const Tensor direction = rand({1, count_of(tensor)}, kDoubles, &generator_) + 0.5;
    return direction / direction.norm();
  }

  /// For each output, a matrix with a row for each u and a column for each v. `change(v)` gives J · v for all outputs.
  Tensors projections(const Varied& input, FunctionRef<Tensors(const Tensor&)> change) const {
    Tensors found;
    for (const Tensor& u : output_directions_) found.push_back(zeros({u.size(0), input.directions.size(0)}, kDoubles));
    for (int64_t column = 0; column < input.directions.size(0); ++column) {
      const Tensors changes = change(input.directions[column]);
      for (size_t o = 0; o < found.size(); ++o) found[o].select(1, column).copy_(output_directions_[o].mv(changes[o]));
    }
    return found;
  }

  Tensors differences(size_t position, const Tensor& direction) const {
    const Tensor elements = untracked_data(inputs_[position]), original = elements.clone();
    const auto outputs_at = [&](double step) {
      elements.copy_(original + step * shaped_like(original, direction));
      Tensors moved = evaluate(inputs_);
      const auto are_alike = [](const Tensor& a, const Tensor& b) {
        return a.shape() == b.shape() && a.dtype() == b.dtype();
      };
      check<UnstableOutputError>(
          std::ranges::equal(moved, outputs_, are_alike),
          "Expected `func` to return outputs with the same shape and dtype when input {} is perturbed by {}", position,
          step);
      for (Tensor& output : moved) output = as_vector(output);
      return moved;
    };
    try {
      Tensors slopes = outputs_at(options_.eps);
      const Tensors below = outputs_at(-options_.eps);
      elements.copy_(original);
      for (size_t o = 0; o < slopes.size(); ++o) slopes[o] = (slopes[o] - below[o]) / (2 * options_.eps);
      return slopes;
    } catch (...) {
      elements.copy_(original);
      throw;
    }
  }

  void compare(std::string_view mode, size_t o, const Varied& input, const Tensor& analytical) const {
    const Tensor& numerical = input.numerical[o];
    if (analytical.allclose(numerical, options_.rtol, options_.atol)) return;
    const Tensor excess = (analytical - numerical).abs() - options_.rtol * numerical.abs();
    const auto worst = excess.argmax().item<int64_t>();
    fail<GradcheckError>(
        "Jacobian mismatch{} for output {} with respect to input {}, worst in row {} and column {}:\nnumerical: "
        "{}\nanalytical: {}",
        mode, o, input.position, worst / numerical.size(1), worst % numerical.size(1),
        numerical.flatten()[worst].item<double>(), analytical.flatten()[worst].item<double>());
  }

  /// u · J for each varied input.
  Tensors pull(const Tensor& output, const Tensor& u) const {
    Tensors grads(targets_.size(), Tensor());
    if (output.requires_grad())
      grads = grad(output, targets_, shaped_like(output, u).to(output.dtype()), {.retain_graph = true});
    for (size_t n = 0; n < grads.size(); ++n)
      grads[n] = grads[n].defined() ? as_vector(grads[n]) : zeros({count_of(targets_[n])}, kDoubles);
    return grads;
  }

  /// For each varied input, a matrix with the row u · J for each u of output `o`.
  Tensors pull_each(size_t o) const {
    std::vector<Tensors> rows(varied_.size());
    for (const Tensor& u : output_directions_[o].unbind()) {
      const Tensors grads = pull(outputs_[o], u);
      for (size_t n = 0; n < rows.size(); ++n) rows[n].push_back(grads[n]);
    }
    Tensors matrices;
    for (const Tensors& each : rows) matrices.push_back(stack(each));
    return matrices;
  }

  /// J · v for each output.
  Tensors push(size_t position, const Tensor& v) const {
    const DualLevel level;
    const Tensor& input = inputs_[position];
    Tensors found = evaluate_with(position, make_dual(input, shaped_like(input, v)));
    for (Tensor& output : found) {
      const auto [primal, tangent] = unpack_dual(output);
      output = as_vector(tangent.defined() ? tangent : zeros_like(primal));
    }
    return found;
  }

  void check_batched_forward(const Varied& input) const {
    const Tensor& primal = inputs_[input.position];
    const auto of_parts = [&](TensorList parts) {
      Tensors found = evaluate_with(input.position, primal.is_complex() ? view_as_complex(parts[0]) : parts[0]);
      for (Tensor& output : found) output = parts_of(output);
      return func::Outputs(found);
    };
    const Tensors blocks = func::jacfwd(of_parts, parts_of(primal), Randomness::same).derivatives;
    for (size_t o = 0; o < blocks.size(); ++o) {
      const Tensor jacobian = as_vector(blocks[o]).view({count_of(outputs_[o]), count_of(primal)});
      compare(" in batched forward mode", o, input, output_directions_[o].mm(jacobian).mm(input.directions.t()));
    }
  }

  func::Differentiated function_;
  GradcheckOptions options_;
  Generator generator_{0};
  Tensors inputs_;
  Tensors outputs_;
  Tensors output_directions_;  ///< For each output, a row for each u.
  std::vector<Varied> varied_;
  Tensors targets_;  ///< The varied inputs.
};

}  // namespace

bool gradcheck(func::Differentiated function, TensorList inputs, const GradcheckOptions& options) {
  check<ValueError>(options.forward || options.reverse, "gradcheck: expected at least one of forward and reverse mode");
  const GradMode recording(true);
  const Checker checker(function, inputs, options);
  if (options.reverse) {
    checker.check_reverse();
    checker.check_zero_seeds();
    if (options.undefined_gradients) checker.check_undefined_seeds();
  }
  if (options.forward) checker.check_forward();
  return true;
}

}  // namespace pullback::autograd
