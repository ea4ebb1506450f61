// The forward and backward passes, written once for either kind of lanes.
#pragma once

#include <type_traits>

#include "fmlp/lanes.hpp"
#include "runtime/buffer.hpp"

namespace fastls::fmlp {

// Covers 0 … n−1 with calls of body(first, size), whose size the compiler knows: Size, Size / 4, and so on.
template <int Size, class Body>
FASTLS_INLINE void in_blocks(Index n, const Body& body, Index k = 0) {
  for (; k + Size <= n; k += Size) body(k, std::integral_constant<int, Size>{});
  if constexpr (Size > 1) in_blocks<(Size + 3) / 4>(n, body, k);
}

// A vector store may alias anything, so the loops work on local copies of sizes and pointers.
template <class Lanes>
class Passes {
  using Scalar = typename Lanes::Scalar;
  template <int N>
  using Block = typename Lanes::template Block<N>;
  using Unit = Block<1>;
  static constexpr Index kStride = Lanes::kStride;
  static constexpr int kBlock = Lanes::kBlock;
  // The pairs keep two blocks in registers.
  static constexpr int kPairBlock = kBlock * simd::kRegisters / 32;

 public:
  using Input = Entry<typename Lanes::Input>;

  explicit Passes(const Shape& shape)
      : shape_(shape),
        values_(shape.units),
        slopes_(shape.units),
        sums_(shape.layers[0].units * shape.factors) {}

  // The output for `count` non-zero inputs. The calls below refer to the latest row and weights, which must
  // still exist.
  Unit forward(const Scalar* weights, const Input* row, Index count) {
    weights_ = weights, row_ = row, count_ = count;
    affine(shape_.layers[0], row, count);
    if (shape_.factors > 0) add_pairs();
    for (std::size_t l = 1; l < shape_.layers.size(); ++l) {
      const Layer& layer = shape_.layers[l];
      Unit* const z = &values_[layer.first_unit - layer.inputs];
      in_blocks<kBlock / 4>(layer.inputs, [&](Index i, auto size) FASTLS_INLINE_LAMBDA {
        const auto a = Block<decltype(size)::value>::load(z + i);
        (a / (abs(a) + Scalar(1))).store(z + i);
      });
      affine(layer, z, layer.inputs);
    }
    return values_.back();
  }

  // δ = ∂output / ∂(a unit's value before σ):  δ_i = σ′_i Σ_k w_ik δ_k,  where σ′ = (1 − |z|)².
  void backward() {
    slopes_.back() = Scalar(1);
    for (std::size_t l = shape_.layers.size() - 1; l > 0; --l) {
      const Layer& layer = shape_.layers[l];
      const Index inputs = layer.inputs, units = layer.units;
      const Unit* const z = &values_[layer.first_unit - inputs];
      Unit* const below = &slopes_[layer.first_unit - inputs];
      const Scalar* const weights = weights_ + layer.first_weight * kStride;
      in_blocks<kBlock>(units, [&](Index k, auto size) FASTLS_INLINE_LAMBDA {
        constexpr int N = decltype(size)::value;
        const auto above = Block<N>::load(below + inputs + k);
        const Scalar* w = weights + k * kStride;
        for (Index i = 0; i < inputs; ++i, w += units * kStride) {
          const Unit part = Lanes::template dot<N>(Lanes::template load<N>(w), above);
          below[i] = k == 0 ? part : below[i] + part;
        }
      });
      in_blocks<kBlock / 4>(inputs, [&](Index i, auto size) FASTLS_INLINE_LAMBDA {
        using Units = Block<decltype(size)::value>;
        const Units root = Scalar(1) - abs(Units::load(z + i));
        (Units::load(below + i) * (root * root)).store(below + i);
      });
    }
  }

  // ‖∂output / ∂weights‖², after backward(). Exact but for the factors, where s_kf stands for s_kf − v_ikf
  // x_i.
  Unit squared_gradient() const {
    const Index units = shape_.layers[0].units, n_sums = units * shape_.factors;
    Unit squared_row = Scalar(0), pairs = Scalar(0);
    for (Index e = 0; e < count_; ++e) squared_row = madd(Unit(row_[e].value), row_[e].value, squared_row);
    in_blocks<kBlock / 2>(units, [&](Index k, auto size) FASTLS_INLINE_LAMBDA {
      constexpr int N = decltype(size)::value;
      Block<N> squared_sums = Scalar(0);
      for (Index at = k; at < n_sums; at += units) {
        const auto s = Block<N>::load(&sums_[at]);
        squared_sums = madd(s, s, squared_sums);
      }
      const auto slope = Block<N>::load(&slopes_[k]);
      pairs = pairs + Lanes::template dot<N>(slope * slope, squared_sums);
    });
    Unit total = pairs * squared_row * Scalar(0.25);
    for (const Layer& layer : shape_.layers) {
      const Index at = layer.first_unit;
      const Unit below = at == 0 ? squared_row : squares(&values_[at - layer.inputs], layer.inputs);
      total = madd(squares(&slopes_[at], layer.units), below + Scalar(1), total);
    }
    return total;
  }

  // target += factor · ∂output / ∂weights, after backward(). The target may be the weights.
  void add_gradient(const Unit& factor, Scalar* target) const {
    for (std::size_t l = shape_.layers.size() - 1; l > 0; --l) {
      const Layer& layer = shape_.layers[l];
      add_affine_gradient(layer, &values_[layer.first_unit - layer.inputs], layer.inputs, factor, target);
    }
    add_affine_gradient(shape_.layers[0], row_, count_, factor, target);
    if (shape_.factors > 0) add_pair_gradient(factor, target);
  }

 private:
  // A layer's inputs are a row's entries, or the units below.
  FASTLS_INLINE static Index place(const Input* row, Index e) { return row[e].input; }
  FASTLS_INLINE static Index place(const Unit*, Index i) { return i; }
  FASTLS_INLINE static const auto& value(const Input& entry) { return entry.value; }
  FASTLS_INLINE static const auto& value(const Unit& unit) { return unit; }

  FASTLS_INLINE static Unit squares(const Unit* values, Index n) {
    Unit total = Scalar(0);
    in_blocks<kBlock / 2>(n, [&](Index k, auto size) FASTLS_INLINE_LAMBDA {
      constexpr int N = decltype(size)::value;
      const auto block = Block<N>::load(values + k);
      total = total + Lanes::template dot<N>(block, block);
    });
    return total;
  }

  // a_k = b_k + Σ_i w_ik x_i.
  template <class Source>
  void affine(const Layer& layer, const Source* x, Index count) {
    const Scalar *const w = weights_ + layer.first_weight * kStride, *const b = weights_ +
                                                                                layer.first_bias * kStride;
    const Index row_stride = layer.row_size * kStride;
    Unit* const out = &values_[layer.first_unit];
    in_blocks<kBlock>(layer.units, [&](Index k, auto size) FASTLS_INLINE_LAMBDA {
      constexpr int N = decltype(size)::value;
      auto total = Lanes::template load<N>(b + k * kStride);
      for (Index e = 0; e < count; ++e) {
        const auto weight = Lanes::template load<N>(w + k * kStride + place(x, e) * row_stride);
        total = madd(weight, Lanes::template repeat<N>(value(x[e])), total);
      }
      total.store(out + k);
    });
  }

  // ∂/∂b_k = δ_k and ∂/∂w_ik = δ_k x_i.
  template <class Source>
  void add_affine_gradient(const Layer& layer, const Source* x, Index count, const Unit& factor,
                           Scalar* target) const {
    Scalar *const w = target + layer.first_weight * kStride, *const b = target + layer.first_bias * kStride;
    const Index row_stride = layer.row_size * kStride;
    const Unit* const slopes = &slopes_[layer.first_unit];
    in_blocks<kBlock>(layer.units, [&](Index k, auto size) FASTLS_INLINE_LAMBDA {
      constexpr int N = decltype(size)::value;
      const auto slope = Block<N>::load(slopes + k) * Lanes::template repeat<N>(factor);
      Lanes::template add<N>(b + k * kStride, slope, Scalar(1));
      for (Index e = 0; e < count; ++e) {
        Lanes::template add<N>(w + k * kStride + place(x, e) * row_stride, slope,
                               Lanes::template repeat<N>(value(x[e])));
      }
    });
  }

  // With s_kf = Σ_i v_ikf x_i, the double sum takes linear time:
  //   ½ Σ_i Σ_{j>i} ⟨v_ik, v_jk⟩ x_i x_j = ¼ Σ_f (s_kf² − Σ_i (v_ikf x_i)²).
  void add_pairs() {
    const Index units = shape_.layers[0].units, n_sums = units * shape_.factors, count = count_;
    const Index row_stride = shape_.layers[0].row_size * kStride;
    const Scalar* const v = weights_ + units * kStride;
    const Input* const x = row_;
    Unit *const out = values_.data(), *const sums = sums_.data();
    in_blocks<kPairBlock>(units, [&](Index k, auto size) FASTLS_INLINE_LAMBDA {
      constexpr int N = decltype(size)::value;
      for (Index at = k; at < n_sums; at += units) {
        Block<N> s = Scalar(0), diagonal = Scalar(0);
        for (Index e = 0; e < count; ++e) {
          const auto term = Lanes::template load<N>(v + at * kStride + x[e].input * row_stride) *
                            Lanes::template repeat<N>(x[e].value);
          s = s + term;
          diagonal = madd(term, term, diagonal);
        }
        s.store(sums + at);
        madd(s * s - diagonal, Scalar(0.25), Block<N>::load(out + k)).store(out + k);
      }
    });
  }

  // ∂/∂v_ikf = ½ δ_k x_i (s_kf − v_ikf x_i).
  void add_pair_gradient(const Unit& factor, Scalar* target) const {
    const Index units = shape_.layers[0].units, n_sums = units * shape_.factors;
    const Unit *const slopes = slopes_.data(), *const sums = sums_.data();
    for (Index e = 0; e < count_; ++e) {
      const Unit x = row_[e].value, half_x = x * factor * Scalar(0.5), minus_x = x * Scalar(-1);
      const Index first = (row_[e].input * (units + n_sums) + units) * kStride;
      const Scalar* const v = weights_ + first;
      Scalar* const out = target + first;
      in_blocks<kPairBlock>(units, [&](Index k, auto size) FASTLS_INLINE_LAMBDA {
        constexpr int N = decltype(size)::value;
        const auto slope = Block<N>::load(slopes + k) * Lanes::template repeat<N>(half_x);
        for (Index at = k; at < n_sums; at += units) {
          const auto others = madd(Lanes::template load<N>(v + at * kStride),
                                   Lanes::template repeat<N>(minus_x), Block<N>::load(sums + at));
          Lanes::template add<N>(out + at * kStride, slope, others);
        }
      });
    }
  }

  const Shape& shape_;
  // Each unit's value and δ, and the first layer's s_kf, factor by factor.
  Buffer<Unit> values_, slopes_, sums_;
  const Scalar* weights_ = nullptr;
  const Input* row_ = nullptr;
  Index count_ = 0;
};

// How many rows of this much work take about a million multiplications: a task, or the time between polls.
inline Index rows_per_slice(double work) { return static_cast<Index>(1e6 / work) + 1; }

}  // namespace fastls::fmlp
