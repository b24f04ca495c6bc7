#include "pullback/kernels/attention/attention.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "kernels/configurations.h"
#include "pullback/base/scratch.h"

namespace pullback::kernels {
namespace {

struct AttentionCase {
  int64_t batch;
  int64_t heads;
  int64_t queries;
  int64_t keys;
  int64_t key_width;
  int64_t value_width;
  bool causal = false;
  bool masked = false;
  double scale = 0.4;
  unsigned wanted = 0b1111;  ///< The gradients of mask, value, key and query.
  int64_t group = 1;
  int64_t window = 0;
  int64_t first_query = 0;
  std::vector<int64_t> documents = {};
  double soft_cap = 0;
  double dropout = 0;
  bool padded = false;  ///< The last keys are masked, and the last queries have no gradient.
  bool filled = false;  ///< Some scores are replaced by `kFiller`.

  static constexpr double kFiller = -1.5;
  bool fills(int64_t query, int64_t key) const { return filled && (key > query + 9 || (query > 40 && key % 7 == 0)); }

  bool sees(int64_t query, int64_t key) const {
    const int64_t own = first_query + query;
    if (!documents.empty() && documents[own] != documents[key]) return false;
    return !causal || (key <= own && (window == 0 || own - key < window));
  }
};

/// Random values stored as [batch, length, heads, width], with a gap after each row that no kernel may write.
template <class T>
struct HeadArray {
  HeadArray(const AttentionCase& c, int64_t length, int64_t width, unsigned seed, int64_t group = 1)
      : heads(c.heads / group), length(length), stride(width + 1), values(c.batch * length * heads * stride) {
    std::minstd_rand random(seed);
    std::uniform_real_distribution<T> uniform(-1, 1);
    for (T& value : values) value = uniform(random);
  }

  template <class U>
  operator Heads<U>() {
    return {values.data(), length * heads * stride, stride, heads * stride};
  }
  T* row(int64_t head, int64_t i) { return &values[((head / heads * length + i) * heads + head % heads) * stride]; }
  void clear() {
    for (size_t i = 0; i < values.size(); i += stride) std::fill_n(&values[i], stride - 1, T{0});
  }

  int64_t heads;
  int64_t length;
  int64_t stride;
  std::vector<T> values;
};

template <class T>
struct AttentionInputs {
  AttentionCase c;
  HeadArray<T> query{c, c.queries, c.key_width, 1};
  HeadArray<T> key{c, c.keys, c.key_width, 2, c.group};
  HeadArray<T> value{c, c.keys, c.value_width, 3, c.group};
  HeadArray<T> mask{c, c.queries, c.keys, 4};
  HeadArray<T> grad{c, c.queries, c.value_width, 5};
  std::vector<uint8_t> hidden = std::vector<uint8_t>(c.queries * c.keys);
  std::vector<int64_t> seeds = std::vector<int64_t>(c.batch * c.heads);
  Scratch<bool> kept{c.batch * c.heads * c.queries * c.keys};
};

template <class T>
struct AttentionOutputs {
  AttentionCase c;
  HeadArray<T> result{c, c.queries, c.value_width, 6};
  HeadArray<T> query_grad{c, c.queries, c.key_width, 7};
  HeadArray<T> key_grad{c, c.keys, c.key_width, 8, c.group};
  HeadArray<T> value_grad{c, c.keys, c.value_width, 9, c.group};
  HeadArray<T> mask_grad{c, c.queries, c.keys, 10};
  std::vector<T> log_sums = std::vector<T>(c.batch * c.heads * c.queries);
};

/// Hides a scattering of keys from each query, and all of them from every fifth, or else the padding.
template <class T>
void hide_some_keys(AttentionInputs<T>& in) {
  for (int64_t head = 0; head < in.c.batch * in.c.heads; ++head) {
    for (int64_t i = 0; i < in.c.queries; ++i) {
      if (in.c.padded && i > in.c.queries / 2) std::fill_n(in.grad.row(head, i), in.c.value_width, T{0});
      for (int64_t j = 0; j < in.c.keys; ++j) {
        T& term = in.mask.row(head, i)[j];
        in.hidden[i * in.c.keys + j] = in.c.fills(i, j);
        if (in.c.padded) {
          term = j <= in.c.keys / 3 ? 0 : head % 2 == 0 ? -std::numeric_limits<T>::infinity() : -20000;
        } else if ((i + head) % 5 == 1 || (i + j) % 3 == 2) {
          term = -std::numeric_limits<T>::infinity();
        }
      }
    }
  }
}

/// Adds one query's share of every output, straight from the definitions.
template <class T>
void naive_query(AttentionInputs<T>& in, int64_t head, int64_t i, AttentionOutputs<T>& out) {
  const AttentionCase& c = in.c;
  const auto dot = [](const T* x, const T* y, int64_t count) { return std::inner_product(x, x + count, y, 0.0L); };
  const auto add = [](T* sums, double factor, const T* x, int64_t count) {
    for (int64_t l = 0; l < count; ++l) sums[l] += factor * x[l];
  };
  const int64_t keys = c.keys, shared = head / c.group;
  const auto factor = [&](int64_t j) { return in.kept[(head * c.queries + i) * keys + j] ? 1 / (1 - c.dropout) : 0; };
  std::vector<long double> weights(keys);  // Their range makes a shift needless.
  std::vector<double> slopes(keys, 1);
  long double total = 0;
  for (int64_t j = 0; j < keys; ++j) {
    if (!c.sees(i, j)) continue;
    long double score = c.scale * dot(in.query.row(head, i), in.key.row(shared, j), c.key_width);
    if (c.soft_cap != 0) {
      slopes[j] = std::pow(std::cosh(score / c.soft_cap), -2);
      score = c.soft_cap * std::tanh(score / c.soft_cap);
    }
    total += weights[j] = std::exp(c.fills(i, j) ? c.kFiller : score + (c.masked ? in.mask.row(head, i)[j] : 0));
  }
  out.log_sums[head * c.queries + i] = std::log(total);
  if (total == 0) return;

  std::vector<double> weight_grads(keys);
  double mean = 0;
  for (int64_t j = 0; j < keys; ++j) {
    weights[j] /= total;
    weight_grads[j] = factor(j) * dot(in.grad.row(head, i), in.value.row(shared, j), c.value_width);
    mean += weights[j] * weight_grads[j];
  }
  for (int64_t j = 0; j < keys; ++j) {
    const double mask_grad = c.fills(i, j) ? 0 : weights[j] * (weight_grads[j] - mean);
    const double score_grad = c.scale * slopes[j] * mask_grad;
    out.mask_grad.row(head, i)[j] = mask_grad;
    add(out.result.row(head, i), factor(j) * weights[j], in.value.row(shared, j), c.value_width);
    add(out.value_grad.row(shared, j), factor(j) * weights[j], in.grad.row(head, i), c.value_width);
    add(out.query_grad.row(head, i), score_grad, in.key.row(shared, j), c.key_width);
    add(out.key_grad.row(shared, j), score_grad, in.query.row(head, i), c.key_width);
  }
}

template <class T>
testing::AssertionResult agree_within(T tolerance, const std::vector<T>& actual, const std::vector<T>& expected) {
  for (size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] == expected[i] || std::abs(actual[i] - expected[i]) <= tolerance) continue;
    return testing::AssertionFailure() << "element " << i << " is " << actual[i] << ", not " << expected[i];
  }
  return testing::AssertionSuccess();
}

template <class T>
void expect_naive_attention(const AttentionCase& c) {
  SCOPED_TRACE(testing::Message() << c.queries << " queries, " << c.keys << " keys, widths " << c.key_width << " and "
                                  << c.value_width << ", causal " << c.causal << ", masked " << c.masked);
  AttentionInputs<T> in{c};
  hide_some_keys(in);
  std::iota(in.seeds.begin(), in.seeds.end(), 7);
  attention_dropout_mask(c.batch * c.heads, c.queries, c.keys, in.seeds.data(), c.dropout, in.kept.data());
  const AttentionOutputs<T> before{c};
  AttentionOutputs<T> expected = before;
  for (auto* sums :
       {&expected.result, &expected.query_grad, &expected.key_grad, &expected.value_grad, &expected.mask_grad})
    sums->clear();
  for (int64_t head = 0; head < c.batch * c.heads; ++head) {
    for (int64_t i = 0; i < c.queries; ++i) naive_query(in, head, i, expected);
  }

  const Attention<T> problem = {
      .batch = c.batch,
      .heads = c.heads,
      .queries = c.queries,
      .keys = c.keys,
      .key_width = c.key_width,
      .value_width = c.value_width,
      .query = in.query,
      .key = in.key,
      .value = in.value,
      .mask = c.masked ? in.mask : Heads<const T>{},
      .scale = c.scale,
      .causal = c.causal,
      .group = c.group,
      .window = c.window,
      .first_query = c.first_query,
      .documents = c.documents.empty() ? nullptr : c.documents.data(),
      .soft_cap = c.soft_cap,
      .dropout = c.dropout,
      .seeds = c.dropout != 0 ? in.seeds.data() : nullptr,
      .hidden = {c.filled ? in.hidden.data() : nullptr, 0, 0, c.keys},
      .filler = c.kFiller};
  const T tolerance = 100 * std::numeric_limits<T>::epsilon() * std::max(1.0, c.scale * c.scale / 4);
  for_each_configuration([&] {
    AttentionOutputs<T> actual = before;
    attention<T>(problem, actual.result, actual.log_sums.data());
    EXPECT_TRUE(agree_within(tolerance, actual.result.values, expected.result.values));
    EXPECT_TRUE(agree_within(tolerance, actual.log_sums, expected.log_sums));

    const auto if_wanted = [&](unsigned bit, Heads<T> grad) { return (c.wanted & bit) != 0 ? grad : Heads<T>{}; };
    attention_backward<T>(
        problem,
        {if_wanted(1, actual.query_grad), if_wanted(2, actual.key_grad), if_wanted(4, actual.value_grad),
         if_wanted(8, actual.mask_grad)},
        in.grad, actual.result, actual.log_sums.data());
    const auto source = [&](unsigned bit) -> const auto& { return (c.wanted & bit) != 0 ? expected : before; };
    EXPECT_TRUE(agree_within(tolerance, actual.query_grad.values, source(1).query_grad.values));
    EXPECT_TRUE(agree_within(tolerance, actual.key_grad.values, source(2).key_grad.values));
    EXPECT_TRUE(agree_within(tolerance, actual.value_grad.values, source(4).value_grad.values));
    EXPECT_TRUE(agree_within(tolerance, actual.mask_grad.values, source(8).mask_grad.values));
  });
}

template <class T>
class AttentionKernel : public testing::Test {};
using AttentionTypes = testing::Types<float, double>;
TYPED_TEST_SUITE(AttentionKernel, AttentionTypes);

TYPED_TEST(AttentionKernel, MatchesTheDefinitionWithEveryKindOfMask) {
  for (AttentionCase c :
       {AttentionCase{2, 2, 1, 77, 19, 10},
        {1, 2, 3, 9, 8, 16},
        {2, 1, 21, 21, 5, 19},
        {1, 1, 139, 70, 8, 3},
        {1, 2, 37, 131, 1, 1},
        {1, 1, 150, 150, 16, 9}}) {
    for (int options = 0; options < 4; ++options) {
      c.causal = (options & 1) != 0;
      c.masked = (options & 2) != 0;
      expect_naive_attention<TypeParam>(c);
    }
  }
}

TYPED_TEST(AttentionKernel, CombinesGroupsDocumentsWindowsCapsAndDropout) {
  std::vector<int64_t> documents(131, 2);
  std::fill_n(documents.begin(), 22, 1);
  documents[0] = 0;
  for (const int64_t queries : {2, 90, 131}) {
    for (int options = 0; options < 8; ++options) {
      expect_naive_attention<TypeParam>(
          {.batch = 1,
           .heads = 4,
           .queries = queries,
           .keys = 131,
           .key_width = 5,
           .value_width = 9,
           .causal = options != 0,
           .masked = options >= 6,
           .group = 2,
           .window = (options & 1) != 0 ? 27 : 0,
           .first_query = 131 - queries,
           .documents = documents,
           .soft_cap = (options & 2) != 0 ? 0.5 : 0,
           .dropout = (options & 4) != 0 ? 0.25 : 0});
    }
  }
}

TYPED_TEST(AttentionKernel, SharesHeadsAmongThreads) {
  expect_naive_attention<TypeParam>({5, 2, 48, 48, 16, 16, true});
  expect_naive_attention<TypeParam>({1, 5, 1, 700, 32, 32});
  expect_naive_attention<TypeParam>({1, 12, 1, 300, 33, 255, false, false, 0.4, 0b111, 6});
}

TYPED_TEST(AttentionKernel, SharesOneLongHeadAmongThreads) {
  expect_naive_attention<TypeParam>({1, 1, 270, 300, 3, 4});
  for (const int64_t first_query : {-150, 0, 150}) {
    expect_naive_attention<TypeParam>(
        {.batch = 1,
         .heads = 1,
         .queries = 290,
         .keys = 270,
         .key_width = 3,
         .value_width = 4,
         .causal = true,
         .window = first_query > 0 ? 100 : 0,
         .first_query = first_query});
  }
}

TYPED_TEST(AttentionKernel, SkipsPaddingAndReplacesScores) {
  for (const int64_t queries : {2, 101}) {
    for (int options = 1; options < 8; ++options) {
      AttentionCase c{1, 2, queries, 133, 5, 3, (options & 4) != 0, true};
      c.padded = (options & 1) != 0;
      c.filled = (options & 2) != 0;
      expect_naive_attention<TypeParam>(c);
    }
  }
}

TYPED_TEST(AttentionKernel, SurvivesScoresWhoseExponentialsOverflow) {
  for (const int64_t queries : {2, 20}) expect_naive_attention<TypeParam>({1, 1, queries, 30, 8, 8, false, false, 400});
}

TYPED_TEST(AttentionKernel, WritesOnlyTheWantedGradients) {
  for (unsigned wanted = 0; wanted < 16; ++wanted)
    expect_naive_attention<TypeParam>({1, 2, 9, 11, 4, 6, true, false, 0.4, wanted});
}

TYPED_TEST(AttentionKernel, AllowsAnySizeToBeZero) {
  for (const auto size : {&AttentionCase::batch, &AttentionCase::heads, &AttentionCase::queries, &AttentionCase::keys,
                          &AttentionCase::key_width, &AttentionCase::value_width}) {
    for (const int64_t queries : {1, 9}) {
      AttentionCase c = {2, 2, queries, 5, 4, 3};
      c.*size = 0;
      expect_naive_attention<TypeParam>(c);
    }
  }
}

}  // namespace
}  // namespace pullback::kernels
