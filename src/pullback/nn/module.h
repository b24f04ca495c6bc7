// The base of layers and models.
//
// `nn/` holds layers for C++ programs. A module is a plain struct of tensors and other modules, which lists them in
// `members()`. It has no virtual `forward`, so a layer's call may take any arguments. A layer only owns parameters and
// calls ops, and its parameters have PyTorch's names and shapes, so that weights can move between C++ and Python.
#pragma once

#include <concepts>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "pullback/base/function_ref.h"
#include "pullback/core/state_dict.h"

namespace pullback::nn {

class Module;

/// State that is saved and loaded, but not trained.
struct Buffer : Tensor {
  Buffer() = default;
  Buffer(Tensor tensor) : Tensor(std::move(tensor)) {}
};

/// Names a module's parameter, buffer, child or vector of children, and refers to it. An undefined tensor stands for
/// none.
class Member {
 public:
  Member(std::string name, const Tensor& parameter) : Member(std::move(name), State{&parameter, true}) {}
  Member(std::string name, const Buffer& buffer) : Member(std::move(name), State{&buffer, false}) {}
  Member(std::string name, const Module& child) : name_(std::move(name)), part_(&child) {}
  template <std::derived_from<Module> Child>
  Member(std::string name, const std::vector<Child>& children) : name_(std::move(name)), part_(std::vector<Member>()) {
    auto& list = std::get<std::vector<Member>>(part_);
    for (const Child& child : children) list.emplace_back(std::to_string(list.size()), child);
  }

  /// For a buffer that is held as a plain `Tensor`.
  static Member buffer(std::string name, const Tensor& tensor) { return {std::move(name), State{&tensor, false}}; }

  // A temporary is no member, and would be gone before it is read.
  template <class Temporary>
  Member(std::string name, const Temporary&&) = delete;
  static Member buffer(std::string name, const Tensor&&) = delete;

 private:
  friend class Module;

  struct State {
    const Tensor* tensor;
    bool is_parameter;
  };

  Member(std::string name, State state) : name_(std::move(name)), part_(state) {}

  std::string name_;
  std::variant<State, const Module*, std::vector<Member>> part_;
};

using Members = std::vector<Member>;

struct LoadOptions {
  /// Whether the module takes the tensors themselves, with their dtype and device, instead of copying their values. A
  /// module made on the meta device so gets its weights without initialising or copying any. Make its optimizer after.
  bool assign = false;
};

/// A module is a plain value that holds its parameters and children as data members, and lists them when asked:
///
///     struct Classifier : nn::Module {
///       nn::Linear hidden{784, 64}, head{64, 10};
///       Tensor operator()(const Tensor& x) const { return head(relu(hidden(x))); }
///       nn::Members members() const override { return {{"hidden", hidden}, {"head", head}}; }
///     };
///
/// Nothing is registered, so it can be moved or kept in a vector. A copy shares the parameters.
class Module {
 public:
  virtual ~Module() = default;

  /// In the order of `members`, with dotted names such as "blocks.0.weight". A shared parameter appears once.
  std::vector<std::pair<std::string, Tensor>> named_parameters() const;
  std::vector<Tensor> parameters() const;

  /// The parameters and buffers under all their names, detached but not copied. No two may have the same name.
  StateDict state_dict() const;
  /// Changes nothing unless the names and shapes are just those of `state_dict`. Shared parameters stay shared.
  void load_state_dict(const StateDict& state, const LoadOptions& options = {});

  /// Converts the floating parameters and buffers, and their gradients. They become new tensors, so make the optimizer
  /// afterwards. Shared parameters stay shared.
  void to(DType dtype);
  /// Drops the gradients of the parameters.
  void zero_grad() const;

  /// Sets the mode of this module and all within it. They start in training mode.
  void train(bool training = true);
  void eval() { train(false); }
  bool is_training() const { return training_; }

 protected:
  Module() = default;
  Module(const Module&) = default;
  Module& operator=(const Module&) = default;

  virtual Members members() const = 0;

 private:
  using TensorVisitor = FunctionRef<void(const std::string&, const Tensor&, bool is_parameter)>;
  using ChildVisitor = FunctionRef<void(const Module&)>;

  static void walk(const Members& members, const std::string& prefix, TensorVisitor on_tensor, ChildVisitor on_child);
  void for_each_tensor(TensorVisitor visit) const;
  /// Puts `successor_of(name, tensor)` in the place of each tensor, asking once for one that is shared.
  void replace_tensors(FunctionRef<Tensor(const std::string&, const Tensor&)> successor_of);

  bool training_ = true;
};

}  // namespace pullback::nn
