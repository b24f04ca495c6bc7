// Picks the sweeps of the best instruction set.
#include "pullback/kernels/recurrent/sweep.h"

#include "pullback/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/recurrent/sweep.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "pullback/kernels/recurrent/backward-inl.h"
#include "pullback/kernels/recurrent/forward-inl.h"
#include "pullback/kernels/simd/dispatch.h"

#if HWY_ONCE
namespace pullback::kernels {

template <class T>
void sweep(const Sweep<T, T>& problem, const T* sums, const T* hidden, const T* cell, T* out) {
  PULLBACK_DISPATCH(run_sweep<T>)(problem, sums, hidden, cell, out);
}

template <class T>
void sweep_backward(const Sweep<T, const T>& problem, const T* grad, const SweepGradients<T>& out) {
  PULLBACK_DISPATCH(run_sweep_backward<T>)(problem, grad, out);
}

template void sweep(const Sweep<float, float>&, const float*, const float*, const float*, float*);
template void sweep(const Sweep<double, double>&, const double*, const double*, const double*, double*);
template void sweep_backward(const Sweep<float, const float>&, const float*, const SweepGradients<float>&);
template void sweep_backward(const Sweep<double, const double>&, const double*, const SweepGradients<double>&);

}  // namespace pullback::kernels
#endif
