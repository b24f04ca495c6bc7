#include "apps/models/language_model.h"

#include <cmath>
#include <numeric>

namespace pullback::apps {
namespace {

RotaryTables rotary_tables(const Rotary& rotary, const std::vector<int64_t>& lengths, int64_t first) {
  const Tensor angles =
      empty({std::reduce(lengths.begin(), lengths.end()), std::ssize(rotary.frequencies)}, {.dtype = DType::float32});
  auto* angle = angles.data<float>();
  for (const int64_t length : lengths) {
    for (int64_t position = first; position < first + length; ++position) {
      for (const float frequency : rotary.frequencies_for(first + length)) *angle++ = frequency * position;
    }
  }
  return {cos(angles) * rotary.magnitude, sin(angles) * rotary.magnitude};
}

Tensor rows_of(const Weight& table, const Tensor& ids) {
  return table.packed.defined() ? packed_embedding(ids, table.packed) : embedding(ids, table.value);
}

}  // namespace

LanguageModel::LanguageModel(ModelConfig config, std::optional<AdapterConfig> adapter)
    : config_(std::move(config)),
      adapter_(std::move(adapter)),
      tokens_(declare_table(config_.tied_head ? Weight::Place::input_and_output : Weight::Place::input,
                            std::string(config_.names.prefix), config_.names.tokens)),
      positions_(config_.names.positions.empty()
                     ? nullptr
                     : &scope(Weight::Place::input, std::string(config_.names.prefix))
                            .declare(fmt::format("{}.weight", config_.names.positions),
                                     {config_.context, config_.width}, Weight::Role::table)),
      blocks_(declare_blocks()),
      norm_(scope(Weight::Place::output, std::string(config_.names.prefix)), config_.names.final_norm, config_.width),
      head_(config_.tied_head ? tokens_ : declare_table(Weight::Place::output, "", kHeadName)) {}

WeightScope LanguageModel::scope(Weight::Place place, std::string prefix, int block) {
  return {weights_, config_, adapter_ ? &*adapter_ : nullptr, std::move(prefix), place, block};
}

const Weight* LanguageModel::declare_table(Weight::Place place, std::string prefix, std::string_view name) {
  Weight& table =
      scope(place, std::move(prefix))
          .declare(fmt::format("{}.weight", name), {config_.vocabulary, config_.width}, Weight::Role::table);
  if (adapter_ && adapter_->trains_embeddings) {
    table.base_name = table.name;
    table.name.insert(0, kAdapterPrefix);
    table.trains = true;
  }
  return &table;
}

std::vector<Block> LanguageModel::declare_blocks() {
  std::vector<Block> blocks;
  for (int layer = 0; layer < config_.layers(); ++layer) {
    const std::string prefix = fmt::format("{}{}.{}.", config_.names.prefix, config_.names.blocks, layer);
    blocks.emplace_back(scope(Weight::Place::block, prefix, layer));
  }
  return blocks;
}

int64_t LanguageModel::parameter_count(bool only_trained) const {
  int64_t count = 0;
  for (const Weight& weight : weights_) count += weight.trains || !only_trained ? weight.element_count() : 0;
  return count;
}

Pass LanguageModel::begin_pass(std::vector<int64_t> document_lengths, KeyValueCache* cache) const {
  Pass pass{.document_lengths = std::move(document_lengths), .cache = cache};
  const int64_t first = cache != nullptr ? cache->length() : 0;
  if (cache != nullptr) cache->extend(pass.document_lengths[0]);
  if (positions_ != nullptr) {
    std::vector<int64_t> positions;
    for (const int64_t length : pass.document_lengths) {
      for (int64_t i = 0; i < length; ++i) positions.push_back(first + i);
    }
    pass.positions = tensor(positions);
  }
  for (const Rotary& rotary : config_.rotaries)
    pass.rotaries.push_back(rotary_tables(rotary, pass.document_lengths, first));
  return pass;
}

Tensor LanguageModel::embed(const Tensor& tokens, const Pass& pass) const {
  Tensor x = rows_of(*tokens_, tokens);
  if (config_.embedding_scale != 1) x = x * config_.embedding_scale;
  if (positions_ != nullptr) x = x + rows_of(*positions_, pass.positions);
  return pass.dropped(x, config_.embedding_dropout);
}

Tensor LanguageModel::logits(const Tensor& features) const {
  const Tensor x = norm_(features);
  Tensor logits = head_->packed.defined() ? packed_linear(x, head_->packed) : linear(x, head_->value);
  return config_.logit_cap == 0 ? logits : tanh(logits / config_.logit_cap) * config_.logit_cap;
}

Tensor LanguageModel::losses(const Tensor& features, const Tensor& targets, std::string_view reduction) const {
  const Tensor x = norm_(features).flatten(0, 1);
  const HeadLossOptions options{.ignore_index = kNoTarget, .reduction = reduction, .soft_cap = config_.logit_cap};
  return head_->packed.defined() ? linear_cross_entropy(x, head_->packed, targets.flatten(), options)
                                 : linear_cross_entropy(x, head_->value, targets.flatten(), options);
}

Tensor LanguageModel::next_logits(const Tensor& tokens, KeyValueCache& cache) const {
  const Pass pass = begin_pass({tokens.size(0)}, &cache);
  Tensor x = embed(tokens.unsqueeze(0), pass);
  for (const Block& block : blocks_) x = block(x, pass);
  return logits(x.select(1, -1))[0];
}

}  // namespace pullback::apps
