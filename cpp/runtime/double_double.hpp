// Numbers of about 104 bits, as the unevaluated sum of two doubles (Dekker; Knuth; Hida, Li and Bailey).
// The building blocks take a double or a SIMD vector of them. All of it relies on -ffp-contract=off.
#pragma once

#include <cmath>

namespace fastls {

// This header is also compiled into the baseline bindings, so it cannot ask simd.hpp.
#if defined(__FMA__) || defined(__AVX2__) || defined(__aarch64__)
#define FASTLS_HAS_FMA 1
inline double madd(double a, double b, double c) { return std::fma(a, b, c); }
#else
inline double madd(double a, double b, double c) { return a * b + c; }
#endif

template <class T>
struct Twofold {
  T hi, lo;

  Twofold() = default;
  Twofold(T high, T low = T(0.0)) : hi(high), lo(low) {}
  explicit operator T() const { return hi + lo; }
};

// a + b, exactly.
template <class T>
inline Twofold<T> two_sum(T a, T b) {
  const T sum = a + b, from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

// a + b, exactly if |a| ≥ |b|.
template <class T>
inline Twofold<T> ordered_sum(T a, T b) {
  const T sum = a + b;
  return {sum, b - (sum - a)};
}

// a · b, exactly, short of overflow and underflow.
template <class T>
inline Twofold<T> two_product(T a, T b) {
  const T product = a * b;
#ifdef FASTLS_HAS_FMA
  return {product, madd(a, b, -product)};
#else
  const auto top_half = [](T x) {
    const T spread = x * T(0x1p27 + 1);
    return spread - (spread - x);
  };
  const T a1 = top_half(a), a0 = a - a1, b1 = top_half(b), b0 = b - b1;
  return {product, ((a1 * b1 - product) + a1 * b0 + a0 * b1) + a0 * b0};
#endif
}

// sum += term, leaving `sum` unnormalised. Over k terms the error is about k·2⁻¹⁰⁶ of their magnitudes.
template <class T>
inline void accumulate(Twofold<T>& sum, Twofold<T> term) {
  const Twofold<T> head = two_sum(sum.hi, term.hi);
  sum = {head.hi, sum.lo + (head.lo + term.lo)};
}

// a · b, unnormalised.
template <class T>
inline Twofold<T> loose_product(Twofold<T> a, Twofold<T> b) {
  const Twofold<T> head = two_product(a.hi, b.hi);
  return {head.hi, madd(a.lo, b.hi, madd(a.hi, b.lo, head.lo))};
}

template <class T>
inline Twofold<T> loose_product(Twofold<T> a, T b) {
  const Twofold<T> head = two_product(a.hi, b);
  return {head.hi, madd(a.lo, b, head.lo)};
}

template <class T>
inline Twofold<T> normalised(Twofold<T> a) {
  return two_sum(a.hi, a.lo);
}

// A scalar with the usual operators. A sum is accurate relative to its operands, as matrix algorithms need.
using DoubleDouble = Twofold<double>;

inline DoubleDouble operator-(DoubleDouble a) { return {-a.hi, -a.lo}; }
inline DoubleDouble operator+(DoubleDouble a, DoubleDouble b) {
  accumulate(a, b);
  return ordered_sum(a.hi, a.lo);
}
inline DoubleDouble operator-(DoubleDouble a, DoubleDouble b) { return a + -b; }
inline DoubleDouble operator*(DoubleDouble a, DoubleDouble b) {
  const DoubleDouble product = loose_product(a, b);
  return ordered_sum(product.hi, product.lo);
}
inline DoubleDouble operator/(DoubleDouble a, DoubleDouble b) {
  const double first = a.hi / b.hi;
  return ordered_sum(first, (a - b * first).hi / b.hi);
}
inline DoubleDouble& operator+=(DoubleDouble& a, DoubleDouble b) { return a = a + b; }
inline DoubleDouble& operator-=(DoubleDouble& a, DoubleDouble b) { return a = a - b; }
inline DoubleDouble& operator*=(DoubleDouble& a, DoubleDouble b) { return a = a * b; }

// Exact, short of overflow and underflow.
inline DoubleDouble times_power_of_two(DoubleDouble value, double power) {
  return {value.hi * power, value.lo * power};
}

inline DoubleDouble sqrt(DoubleDouble a) {
  if (a.hi <= 0) return 0.0;
  const double first = std::sqrt(a.hi);
  return ordered_sum(first, (a - two_product(first, first)).hi / (2 * first));
}

}  // namespace fastls
