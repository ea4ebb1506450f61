// What lies across the SIMD lanes. Each kind gives the passes:
//   Scalar           the stored type, of which one weight takes kStride
//   Block<N>         the values of N adjacent units, in registers; at most kBlock
//   Input            an input's value, and repeat<N>() of it or of a Block<1> for each of N units
//   dot<N>(a, b)     the sum of a·b over the units
//   load<N>(w), add<N>(w, a, b)    read N weights, and add a·b to them
#pragma once

#include "fmlp/network.hpp"
#include "runtime/simd.hpp"

namespace fastls::fmlp {

#define FASTLS_EACH_PART(statement) FASTLS_UNROLL for (int p = 0; p < Count; ++p) statement

// Several registers that act as one vector.
template <class T, class Part, int Count>
struct Pack {
  Part parts[Count];

  Pack() = default;
  FASTLS_INLINE Pack(T value) { FASTLS_EACH_PART(parts[p] = value); }
  FASTLS_INLINE static Pack load(const void* from) {
    Pack out;
    FASTLS_EACH_PART(out.parts[p] = Part::load(static_cast<const T*>(from) + p * Part::kLanes));
    return out;
  }
  FASTLS_INLINE void store(void* to) const {
    FASTLS_EACH_PART(parts[p].store(static_cast<T*>(to) + p * Part::kLanes));
  }

#define FASTLS_BY_PARTS(expression)            \
  Pack out;                                    \
  FASTLS_EACH_PART(out.parts[p] = expression); \
  return out
  FASTLS_INLINE friend Pack operator+(const Pack& a, const Pack& b) {
    FASTLS_BY_PARTS(a.parts[p] + b.parts[p]);
  }
  FASTLS_INLINE friend Pack operator-(const Pack& a, const Pack& b) {
    FASTLS_BY_PARTS(a.parts[p] - b.parts[p]);
  }
  FASTLS_INLINE friend Pack operator*(const Pack& a, const Pack& b) {
    FASTLS_BY_PARTS(a.parts[p] * b.parts[p]);
  }
  FASTLS_INLINE friend Pack operator/(const Pack& a, const Pack& b) {
    FASTLS_BY_PARTS(a.parts[p] / b.parts[p]);
  }
  FASTLS_INLINE friend Pack abs(const Pack& a) { FASTLS_BY_PARTS(abs(a.parts[p])); }
  FASTLS_INLINE friend Pack min(const Pack& a, const Pack& b) {
    FASTLS_BY_PARTS(min(a.parts[p], b.parts[p]));
  }
  FASTLS_INLINE friend Pack madd(const Pack& a, const Pack& b, const Pack& c) {
    FASTLS_BY_PARTS(madd(a.parts[p], b.parts[p], c.parts[p]));
  }
#undef FASTLS_BY_PARTS
};

// The members of a group. A unit takes two registers of 128 bits, one of 256, or half of one of 512.
struct MemberLanes {
  using Scalar = float;
  using Input = float;
  template <int N>
  using Part = simd::VecWithin<float, N * kGroup>;
  template <int N>
  static constexpr int kParts = N * kGroup / Part<N>::kLanes;
  template <int N>
  using Block = Pack<float, Part<N>, kParts<N>>;
  static constexpr int kStride = kGroup;
  // Eight registers of sums hide the latency of a multiply-add on two ports.
  static constexpr int kBlock = 8 * simd::Floats::kLanes / kGroup;

  template <int N>
  FASTLS_INLINE static Block<N> repeat(float x) {
    return x;
  }
  template <int N>
  FASTLS_INLINE static Block<N> repeat(const Block<1>& x) {
    constexpr int Count = kParts<N>;
    Block<N> out;
    FASTLS_EACH_PART(out.parts[p] = simd::tile<Part<N>>(x.parts[p % kParts<1>]));
    return out;
  }
  template <int N>
  FASTLS_INLINE static Block<1> dot(const Block<N>& a, const Block<N>& b) {
    constexpr int Count = kParts<N>, kChains = kParts<1>;
    Part<N> sums[kChains];
    FASTLS_EACH_PART(sums[p % kChains] = p < kChains ? a.parts[p] * b.parts[p]
                                                     : madd(a.parts[p], b.parts[p], sums[p % kChains]));
    Block<1> out;
    for (int p = 0; p < kChains; ++p) out.parts[p] = simd::fold<Part<1>>(sums[p]);
    return out;
  }
  template <int N>
  FASTLS_INLINE static Block<N> load(const float* w) {
    return Block<N>::load(w);
  }
  template <int N>
  FASTLS_INLINE static void add(float* w, const Block<N>& a, const Block<N>& b) {
    madd(a, b, load<N>(w)).store(w);
  }
};

// Rows of one network: a weight goes to all lanes, and its gradient is their sum.
struct RowLanes {
  using Scalar = double;
  template <int N>
  using Block = Pack<double, simd::Doubles, N>;
  using Input = Block<1>;
  static constexpr int kStride = 1;
  // Each sum also needs a register for its broadcast weight.
  static constexpr int kBlock = 4;

  template <int Count>
  FASTLS_INLINE static Block<Count> repeat(const Block<1>& x) {
    Block<Count> out;
    FASTLS_EACH_PART(out.parts[p] = x.parts[0]);
    return out;
  }
  template <int Count>
  FASTLS_INLINE static Block<1> dot(const Block<Count>& a, const Block<Count>& b) {
    Block<1> out = 0.0;
    FASTLS_EACH_PART(out.parts[0] = madd(a.parts[p], b.parts[p], out.parts[0]));
    return out;
  }
  template <int Count>
  FASTLS_INLINE static Block<Count> load(const double* w) {
    Block<Count> out;
    FASTLS_EACH_PART(out.parts[p] = w[p]);
    return out;
  }
  template <int Count>
  FASTLS_INLINE static void add(double* w, const Block<Count>& a, const Block<Count>& b) {
    FASTLS_EACH_PART(w[p] += sum(a.parts[p] * b.parts[p]));
  }
};

#undef FASTLS_EACH_PART

}  // namespace fastls::fmlp
