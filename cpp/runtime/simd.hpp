// The widest vectors of this module's instruction set. This is the one header that touches Eigen's
// internal packet functions. Include it from kernels only: the bindings are compiled for the baseline.
#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <cstring>
#if defined(_MSC_VER)
#include <intrin.h>
#endif

#define FASTLS_INLINE EIGEN_ALWAYS_INLINE
#if defined(__clang__)
#define FASTLS_UNROLL _Pragma("unroll")
#elif defined(__GNUC__)
#define FASTLS_UNROLL _Pragma("GCC unroll 32")
#else
#define FASTLS_UNROLL
#endif
// Goes after the parameters of a lambda that must be inlined.
#if defined(__GNUC__)
#define FASTLS_INLINE_LAMBDA __attribute__((always_inline))
#else
#define FASTLS_INLINE_LAMBDA
#endif
#if defined(__GNUC__) && !defined(__clang__)
// Packet types carry an aliasing attribute that does not matter in a template argument.
#pragma GCC diagnostic ignored "-Wignored-attributes"
#endif

namespace fastls::simd {

namespace packets = Eigen::internal;

#if defined(EIGEN_VECTORIZE_AVX512) || defined(__aarch64__)
inline constexpr int kRegisters = 32;
#else
inline constexpr int kRegisters = 16;
#endif

// A vector of float or double. Loads and stores need no alignment; a scalar converts to all lanes.
template <class T, class P = typename packets::packet_traits<T>::type>
struct Vec {
  using Packet = P;
  static constexpr int kLanes = packets::unpacket_traits<Packet>::size;
  Packet raw;

  Vec() = default;
  FASTLS_INLINE Vec(T value) : raw(packets::pset1<Packet>(value)) {}
  FASTLS_INLINE explicit Vec(Packet packet) : raw(packet) {}

  FASTLS_INLINE static Vec load(const T* from) { return Vec(packets::ploadu<Packet>(from)); }
  FASTLS_INLINE void store(T* to) const { packets::pstoreu(to, raw); }

  FASTLS_INLINE friend Vec operator+(Vec a, Vec b) { return Vec(packets::padd(a.raw, b.raw)); }
  FASTLS_INLINE friend Vec operator-(Vec a, Vec b) { return Vec(packets::psub(a.raw, b.raw)); }
  FASTLS_INLINE friend Vec operator*(Vec a, Vec b) { return Vec(packets::pmul(a.raw, b.raw)); }
  FASTLS_INLINE friend Vec operator/(Vec a, Vec b) { return Vec(packets::pdiv(a.raw, b.raw)); }
  FASTLS_INLINE friend Vec operator&(Vec a, Vec b) { return Vec(packets::pand(a.raw, b.raw)); }
  FASTLS_INLINE friend Vec operator|(Vec a, Vec b) { return Vec(packets::por(a.raw, b.raw)); }
  FASTLS_INLINE friend Vec operator-(Vec a) { return Vec(packets::pnegate(a.raw)); }
  FASTLS_INLINE Vec& operator+=(Vec b) { return *this = *this + b; }
  FASTLS_INLINE Vec& operator-=(Vec b) { return *this = *this - b; }
  FASTLS_INLINE Vec& operator*=(Vec b) { return *this = *this * b; }

  // a·b + c, rounded once if the instruction set has a fused multiply-add.
  FASTLS_INLINE friend Vec madd(Vec a, Vec b, Vec c) { return Vec(packets::pmadd(a.raw, b.raw, c.raw)); }
  FASTLS_INLINE friend Vec abs(Vec a) { return Vec(packets::pabs(a.raw)); }
  FASTLS_INLINE friend Vec square_root(Vec a) { return Vec(packets::psqrt(a.raw)); }
  FASTLS_INLINE friend Vec min(Vec a, Vec b) { return Vec(packets::pmin(a.raw, b.raw)); }
  FASTLS_INLINE friend Vec max(Vec a, Vec b) { return Vec(packets::pmax(a.raw, b.raw)); }
  FASTLS_INLINE friend T sum(Vec a) { return packets::predux(a.raw); }
  FASTLS_INLINE friend T largest(Vec a) { return packets::predux_max(a.raw); }
  FASTLS_INLINE friend T in_lane(Vec a, int lane) {
    T values[kLanes];
    a.store(values);
    return values[lane];
  }

  // A mask has all bits set in the lanes where the comparison holds.
  FASTLS_INLINE friend Vec less(Vec a, Vec b) { return Vec(packets::pcmp_lt(a.raw, b.raw)); }
  FASTLS_INLINE friend Vec select(Vec mask, Vec a, Vec b) {
    return Vec(packets::pselect(mask.raw, a.raw, b.raw));
  }
};

using Doubles = Vec<double>;
using Floats = Vec<float>;
// The widest vector whose lanes divide N.
template <class T, int N>
using VecWithin = Vec<T, typename packets::find_best_packet<T, N>::type>;

// Doubles::kLanes values of type T (float or double) from any address.
template <class T>
FASTLS_INLINE Doubles load_as_doubles(const void* from) {
  if constexpr (sizeof(T) == sizeof(double)) {
    Doubles::Packet packet;
    std::memcpy(&packet, from, sizeof packet);
    return Doubles(packet);
  } else {
#if defined(EIGEN_VECTORIZE_AVX512)
    return Doubles(_mm512_cvtps_pd(_mm256_loadu_ps(static_cast<const float*>(from))));
#elif defined(EIGEN_VECTORIZE_AVX)
    return Doubles(_mm256_cvtps_pd(_mm_loadu_ps(static_cast<const float*>(from))));
#else
    float narrow[Doubles::kLanes];
    double wide[Doubles::kLanes];
    std::memcpy(narrow, from, sizeof narrow);
    for (int i = 0; i < Doubles::kLanes; ++i) wide[i] = narrow[i];
    return Doubles::load(wide);
#endif
  }
}

// 0, 1, 2 …
FASTLS_INLINE Doubles lane_numbers() { return Doubles(packets::plset<Doubles::Packet>(0.0)); }

// `part` repeated to fill a vector of floats that is as wide or, with AVX-512, twice as wide.
template <class Whole, class Part>
FASTLS_INLINE Whole tile(Part part) {
  if constexpr (Whole::kLanes == Part::kLanes) {
    return part;
  } else {
#if defined(EIGEN_VECTORIZE_AVX512)
    return Whole(_mm512_broadcast_f32x8(part.raw));
#endif
  }
}

// The sum of the parts that tile() would fill.
template <class Part, class Whole>
FASTLS_INLINE Part fold(Whole whole) {
  if constexpr (Whole::kLanes == Part::kLanes) {
    return whole;
  } else {
#if defined(EIGEN_VECTORIZE_AVX512)
    return Part(_mm512_castps512_ps256(whole.raw)) + Part(_mm512_extractf32x8_ps(whole.raw, 1));
#endif
  }
}

// Transposes a square of kLanes vectors.
template <class T>
FASTLS_INLINE void transpose(Vec<T>* square) {
  packets::PacketBlock<typename Vec<T>::Packet, Vec<T>::kLanes> block;
  FASTLS_UNROLL
  for (int i = 0; i < Vec<T>::kLanes; ++i) block.packet[i] = square[i].raw;
  packets::ptranspose(block);
  FASTLS_UNROLL
  for (int i = 0; i < Vec<T>::kLanes; ++i) square[i].raw = block.packet[i];
}

// Bit i says whether lane i is above the bar.
FASTLS_INLINE unsigned lanes_above(Floats values, Floats bar) {
#if defined(EIGEN_VECTORIZE_AVX512)
  return _mm512_cmp_ps_mask(bar.raw, values.raw, _CMP_LT_OQ);
#elif defined(EIGEN_VECTORIZE_AVX)
  return static_cast<unsigned>(_mm256_movemask_ps(less(bar, values).raw));
#elif defined(EIGEN_VECTORIZE_SSE2)
  return static_cast<unsigned>(_mm_movemask_ps(less(bar, values).raw));
#else
  static_assert(Floats::kLanes <= 4);
  constexpr float kBits[] = {1, 2, 4, 8};
  return static_cast<unsigned>(sum(less(bar, values) & Floats::load(kBits)));
#endif
}

// Bit i says whether lane i is not zero, as a NaN is not.
FASTLS_INLINE unsigned nonzero_lanes(Doubles values) {
#if defined(EIGEN_VECTORIZE_AVX512)
  return _mm512_cmp_pd_mask(values.raw, _mm512_setzero_pd(), _CMP_NEQ_UQ);
#elif defined(EIGEN_VECTORIZE_AVX)
  return static_cast<unsigned>(
      _mm256_movemask_pd(_mm256_cmp_pd(values.raw, _mm256_setzero_pd(), _CMP_NEQ_UQ)));
#else
  double lanes[Doubles::kLanes];
  values.store(lanes);
  unsigned bits = 0;
  for (int i = 0; i < Doubles::kLanes; ++i) bits |= static_cast<unsigned>(lanes[i] != 0) << i;
  return bits;
#endif
}

// The same for 64 bytes.
FASTLS_INLINE std::uint64_t nonzero_bytes(const char* bytes) {
  std::uint64_t bits = 0;
#if defined(EIGEN_VECTORIZE_AVX2)
  for (int i = 0; i < 64; i += 32) {
    const __m256i part = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes + i));
    const int zeros = _mm256_movemask_epi8(_mm256_cmpeq_epi8(part, _mm256_setzero_si256()));
    bits |= std::uint64_t{static_cast<std::uint32_t>(~zeros)} << i;
  }
#else
  for (int i = 0; i < 64; ++i) bits |= static_cast<std::uint64_t>(bytes[i] != 0) << i;
#endif
  return bits;
}

// The position of the lowest set bit, of which there must be one.
FASTLS_INLINE int lowest_bit(std::uint64_t bits) {
#if defined(__GNUC__)
  return __builtin_ctzll(bits);
#else
  unsigned long position;
  _BitScanForward64(&position, bits);
  return static_cast<int>(position);
#endif
}

// While one exists, this thread takes subnormal numbers for zero on x86, where they cost over 100 cycles
// each.
class FlushSubnormals {
#if defined(EIGEN_VECTORIZE_SSE2)
 public:
  FlushSubnormals() { _mm_setcsr(saved_ | kFlushResults | kFlushOperands); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kFlushResults = 0x8000, kFlushOperands = 0x40;
  const unsigned saved_ = _mm_getcsr();
#endif
};

// Asks for a cache line in the first or second level. Any address is allowed.
template <int Level = 1>
FASTLS_INLINE void prefetch(const void* address) {
#if defined(__GNUC__)
  __builtin_prefetch(address, 0, Level == 1 ? 3 : 2);
#elif defined(_M_X64)
  _mm_prefetch(static_cast<const char*>(address), Level == 1 ? _MM_HINT_T0 : _MM_HINT_T1);
#endif
}

}  // namespace fastls::simd
