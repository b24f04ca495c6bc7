// Keeps the Fourier plans that were used last.
#include <pthread.h>

#include <algorithm>
#include <mutex>

#include "pullback/kernels/fft/plan.h"

namespace pullback::kernels {
namespace {

constexpr size_t kMostFourierPlans = 64;
constexpr size_t kMostFourierPlanBytes = size_t{128} << 20;

template <class T>
size_t table_bytes(const RadixPlan<T>& plan) {
  return plan.places.size() * sizeof(int64_t) + 2 * plan.length * sizeof(T);
}

template <class T>
size_t table_bytes(const FourierPlan<T>& plan) {
  const size_t numbers = plan.vector_twiddles.size() + plan.lane_twiddles.size() + plan.chirp.size() +
                         plan.filter.size() + plan.untangling_roots.size();
  return table_bytes(plan.columns) + table_bytes(plan.rows) + numbers * sizeof(T) +
         plan.places_in_order.size() * sizeof(int64_t);
}

struct FourierPlanKey {
  FourierKind kind;
  int64_t length;
  int64_t lanes;

  bool operator==(const FourierPlanKey&) const = default;
};

template <class T>
class FourierPlanCache {
 public:
  using Plan = std::shared_ptr<const FourierPlan<T>>;

  /// It is never destroyed, since other threads may still use it while the process exits.
  static FourierPlanCache& instance() {
    static FourierPlanCache* const cache = [] {
      auto* made = new FourierPlanCache;
      const auto unlock = [] { instance().mutex_.unlock(); };
      pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
      return made;
    }();
    return *cache;
  }

  /// Null if there is none.
  Plan find(const FourierPlanKey& key) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(entries_, key, &Entry::key);
    if (found == entries_.end()) return nullptr;
    std::rotate(entries_.begin(), found, found + 1);
    return entries_.front().plan;
  }

  void add(const FourierPlanKey& key, const Plan& plan) {
    const std::lock_guard lock(mutex_);
    std::erase_if(entries_, [&](const Entry& entry) { return entry.key == key; });
    entries_.insert(entries_.begin(), {key, plan});
    size_t kept = 1, bytes = table_bytes(*plan);
    for (; kept < std::min(entries_.size(), kMostFourierPlans); ++kept) {
      bytes += table_bytes(*entries_[kept].plan);
      if (bytes > kMostFourierPlanBytes) break;
    }
    entries_.resize(kept);
  }

 private:
  struct Entry {
    FourierPlanKey key;
    Plan plan;
  };

  std::mutex mutex_;
  std::vector<Entry> entries_;  ///< The latest first.
};

}  // namespace

template <class T>
std::shared_ptr<const FourierPlan<T>> fourier_plan(FourierKind kind, int64_t length, int64_t lanes) {
  // The two directions of a real transform of even length have the same tables.
  if (kind == FourierKind::half_to_real && length % 2 == 0) kind = FourierKind::real_to_half;
  FourierPlanCache<T>& cache = FourierPlanCache<T>::instance();
  auto plan = cache.find({kind, length, lanes});
  if (plan == nullptr) {
    // The lock is not held meanwhile, because making one plan may need another.
    plan = std::make_shared<const FourierPlan<T>>(make_fourier_plan<T>(kind, length, lanes));
    cache.add({kind, length, lanes}, plan);
  }
  return plan;
}

template std::shared_ptr<const FourierPlan<float>> fourier_plan(FourierKind, int64_t, int64_t);
template std::shared_ptr<const FourierPlan<double>> fourier_plan(FourierKind, int64_t, int64_t);

}  // namespace pullback::kernels
