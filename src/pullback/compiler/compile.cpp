#include "pullback/compiler/compile.h"

#include <set>

#include "pullback/autograd/engine/engine.h"
#include "pullback/autograd/history.h"
#include "pullback/compiler/capture/capture.h"
#include "pullback/compiler/capture/outside_capture.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/creation/full.h"

namespace pullback {
namespace {

using capture::Capture;
using capture::Site;

/// The edges by which gradients leave the nodes that `site` has made.
std::vector<autograd::Edge> edges_out_of(const Site& site, std::vector<autograd::Edge> pending) {
  std::vector<autograd::Edge> leaving;
  std::set<const autograd::Node*> seen;
  while (!pending.empty()) {
    const autograd::Edge edge = std::move(pending.back());
    pending.pop_back();
    if (!edge.node) continue;
    if (edge.node->site() != &site) {
      leaving.push_back(edge);
    } else if (seen.insert(edge.node.get()).second) {
      pending.insert(pending.end(), edge.node->edges().begin(), edge.node->edges().end());
    }
  }
  return leaving;
}

}  // namespace

Compiler::Compiler(const CompileOptions& options) : site_(make_ref<Site>(options, false)) {}

void Compiler::run(FunctionRef<void()> function) const { static_cast<Site&>(*site_).call(function); }

ExplainingCompiler::ExplainingCompiler(const CompileOptions& options) : site_(make_ref<Site>(options, true)) {}

Explanation ExplainingCompiler::explain(FunctionRef<Tensors()> function) const {
  auto& site = static_cast<Site&>(*site_);
  site.explainer()->take();
  Tensors results;
  site.call([&] { results = function(); });

  std::vector<autograd::Edge> roots;
  Tensors seeds;
  for (const Tensor& result : results) {
    if (!result.defined() || !result.requires_grad() || site.explainer()->ran_backward) continue;
    roots.push_back(autograd::gradient_edge(result));
    seeds.push_back(ones_like(result));
  }
  if (const auto inputs = edges_out_of(site, roots); !inputs.empty()) autograd::grad_between(roots, inputs, seeds);
  return site.explainer()->take();
}

namespace compiler {

bool is_compiling() { return Capture::current() != nullptr; }

void graph_break() {
  if (Capture* capture = Capture::current()) capture->break_graph("graph_break() is called");
}

void run_eagerly(FunctionRef<void()> function) {
  if (Capture* capture = Capture::current())
    capture->break_graph("a function is called for which compiling is disabled");
  const Scoped suspended(detail::thread_state.recorder, nullptr);
  function();
}

void outside_capture(std::string_view reason, FunctionRef<void()> function) {
  if (Capture* capture = Capture::current()) capture->flush(reason);
  const Scoped suspended(detail::thread_state.recorder, nullptr);
  function();
}

void mark_dynamic(const Tensor& tensor) { tensor.impl()->storage->capture().sizes_vary = true; }

Stance set_stance(Stance stance) { return capture::global_settings.stance.exchange(stance); }

void reset() { ++capture::global_settings.resets; }

}  // namespace compiler
}  // namespace pullback
