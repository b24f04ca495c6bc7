// Special functions of one number, in float64. Outside its domain, each gives NaN.
#pragma once

namespace pullback::kernels {

double erfinv(double y);
/// Several times faster, and as accurate as float32 for a `y` that float32 holds.
double rough_erfinv(double y);
/// exp(x²) erfc(x).
double erfcx(double x);
/// The quantile, and the logarithm of the distribution function, of the standard normal distribution.
double ndtri(double p);
double log_ndtr(double x);

/// Unlike `std::lgamma`, it writes no global sign.
double log_gamma(double x);
/// The `order`th derivative of digamma.
double polygamma(double order, double x);
/// Hurwitz's zeta function, the sum of (q + k)^-s over k >= 0.
double zeta(double s, double q);
/// The regularised incomplete gamma functions P and Q = 1 - P.
double lower_gamma(double a, double x);
double upper_gamma(double a, double x);
/// How fast the quantile `x` of Gamma(a, 1) moves with `a`.
double gamma_quantile_slope(double a, double x);

/// The modified Bessel functions of the first kind.
double bessel_i0(double x);
double bessel_i1(double x);
/// The same times exp(-|x|).
double scaled_bessel_i0(double x);
double scaled_bessel_i1(double x);
/// The modified Bessel functions of the second kind.
double bessel_k0(double x);
double bessel_k1(double x);
/// The same times exp(x).
double scaled_bessel_k0(double x);
double scaled_bessel_k1(double x);
double spherical_bessel_j0(double x);
double airy_ai(double x);

// Orthogonal polynomials. The degree `n` is truncated, and a negative one gives 0.
double chebyshev_t(double x, double n);
double chebyshev_u(double x, double n);
double chebyshev_v(double x, double n);
double chebyshev_w(double x, double n);
double hermite_h(double x, double n);
double hermite_he(double x, double n);
double laguerre(double x, double n);
double legendre(double x, double n);

// Rejection takes an unknown number of random bits, so each draw has a stream of its own, seeded by `uniform`.
double draw_gamma(double shape, double uniform);
double draw_poisson(double rate, double uniform);

}  // namespace pullback::kernels
