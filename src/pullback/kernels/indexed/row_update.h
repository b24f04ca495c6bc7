// Optimizer steps for gradients that name a few rows of a table, in one pass over those rows.
#pragma once

#include <cstdint>

namespace pullback::kernels {

enum class RowRule : uint8_t {
  descent,  ///< weight -= rate × gradient.
  adagrad,  ///< Divides by the root of `squares`, which sums the squared gradients.
  adam,     ///< Divides `means` by the root of `squares`, which are running averages. The rate corrects their bias.
};

struct RowSettings {
  RowRule rule;
  double rate;
  double beta1 = 0;
  double beta2 = 0;
  double eps = 0;
  bool maximize = false;
};

/// Entry i adds the row `picks[i]` of `values`, or the row i if `picks` is null, to the gradient of the row `rows[i]`.
template <class T>
struct RowGradient {
  int64_t count;
  const int64_t* rows;
  const int64_t* picks;
  const T* values;
  int64_t value_rows;
};

/// Contiguous matrices. Those that the rule does not use may be null.
template <class T>
struct RowTables {
  int64_t rows;
  int64_t width;
  T* weights;
  T* squares;
  T* means;
};

/// Sums the entries of each row in their order, and then takes a step. A row or pick that does not exist throws
/// IndexError before anything is written. `T` is float or double.
template <class T>
void update_rows(const RowSettings& settings, const RowGradient<T>& gradient, const RowTables<T>& tables);

}  // namespace pullback::kernels
