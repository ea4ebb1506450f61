// The forward and backward passes, written once for whatever lies across the SIMD lanes. `Lanes` gives
//   Scalar, Vector   the stored type, and the type of the arithmetic
//   Input            an input's value, which converts to Vector
//   kStride          the scalars that one weight takes
//   kBlock           how many sums to keep in registers
//   load(w), add(w, a, b)    read a weight, and add a·b to it
#pragma once

#include <type_traits>

#include "fmlp/network.hpp"
#include "runtime/buffer.hpp"
#include "runtime/simd.hpp"

namespace fastls::fmlp {

// Calls body(first, size) over 0 … n−1, with a size that the compiler knows: Size, and then 1.
template <int Size, class Body>
FASTLS_INLINE void in_blocks(Index n, Body body) {
  Index k = 0;
  for (; k + Size <= n; k += Size) body(k, std::integral_constant<int, Size>{});
  for (; k < n; ++k) body(k, std::integral_constant<int, 1>{});
}

template <class Lanes>
class Passes {
  using Scalar = typename Lanes::Scalar;
  using Vector = typename Lanes::Vector;
  static constexpr Index kStride = Lanes::kStride;
  static constexpr int kBlock = Lanes::kBlock;

 public:
  using Input = Entry<typename Lanes::Input>;

  explicit Passes(const Shape& shape)
      : shape_(shape),
        values_(shape.units),
        slopes_(shape.units),
        sums_(shape.layers[0].units * shape.factors),
        squared_sums_(shape.layers[0].units, Vector(Scalar(0))) {}

  // The output for `count` non-zero inputs. The calls below refer to the latest row and weights, which must
  // still exist.
  Vector forward(const Scalar* weights, const Input* row, Index count) {
    weights_ = weights, row_ = row, count_ = count;
    affine(shape_.layers[0], count, sparse_inputs());
    if (shape_.factors > 0) add_pairs();
    for (std::size_t l = 1; l < shape_.layers.size(); ++l) {
      const Index count_below = shape_.layers[l].inputs;
      Vector* const z = &values_[shape_.layers[l - 1].first_unit];
      for (Index i = 0; i < count_below; ++i) z[i] = z[i] / (Vector(Scalar(1)) + abs(z[i]));
      affine(shape_.layers[l], count_below, dense_inputs(l));
    }
    return values_.back();
  }

  // δ = ∂output / ∂(a unit's value before σ):  δ_i = σ′_i Σ_k w_ik δ_k,  where σ′ = (1 − |z|)².
  void backward() {
    slopes_.back() = Scalar(1);
    for (std::size_t l = shape_.layers.size() - 1; l > 0; --l) {
      const Layer layer = shape_.layers[l];
      const Vector* const above = &slopes_[layer.first_unit];
      const Vector* const z = &values_[layer.first_unit - layer.inputs];
      Vector* const below = &slopes_[layer.first_unit - layer.inputs];
      const Scalar* const w = weights_ + layer.first_weight * kStride;
      in_blocks<kBlock>(layer.inputs, [=](Index i, auto size) {
        constexpr int kSize = decltype(size)::value;
        Vector total[kSize];
        FASTLS_UNROLL
        for (int b = 0; b < kSize; ++b) total[b] = Scalar(0);
        for (Index k = 0; k < layer.units; ++k) {
          FASTLS_UNROLL
          for (int b = 0; b < kSize; ++b) {
            total[b] = madd(Lanes::load(w + ((i + b) * layer.units + k) * kStride), above[k], total[b]);
          }
        }
        FASTLS_UNROLL
        for (int b = 0; b < kSize; ++b) {
          const Vector root = Vector(Scalar(1)) - abs(z[i + b]);
          below[i + b] = total[b] * (root * root);
        }
      });
    }
  }

  // ‖∂output / ∂weights‖², after backward(). Exact but for the factors, where s_kf stands for s_kf − v_ikf
  // x_i.
  Vector squared_gradient() const {
    const Layer& first = shape_.layers[0];
    const Vector one = Scalar(1);
    Vector squared_row = Scalar(0), pairs = Scalar(0);
    for (Index e = 0; e < count_; ++e) squared_row = madd(Vector(row_[e].value), row_[e].value, squared_row);
    for (Index k = 0; k < first.units; ++k) pairs = madd(slopes_[k] * slopes_[k], squared_sums_[k], pairs);
    Vector total = pairs * squared_row * Vector(Scalar(0.25));
    for (const Layer& layer : shape_.layers) {
      const Index at = layer.first_unit;
      const Vector below = at == 0 ? squared_row : squares(&values_[at - layer.inputs], layer.inputs);
      total = madd(squares(&slopes_[at], layer.units), one + below, total);
    }
    return total;
  }

  // target += factor · ∂output / ∂weights, once after backward(). The target may be the weights.
  void add_gradient(Vector factor, Scalar* target) {
    for (Vector& slope : slopes_) slope = slope * factor;
    for (std::size_t l = shape_.layers.size() - 1; l > 0; --l) {
      add_affine_gradient(shape_.layers[l], shape_.layers[l].inputs, dense_inputs(l), target);
    }
    add_affine_gradient(shape_.layers[0], count_, sparse_inputs(), target);
    if (shape_.factors > 0) add_pair_gradient(target);
  }

 private:
  auto sparse_inputs() const {
    return [row = row_](Index e) { return Entry<Vector>{row[e].input, row[e].value}; };
  }
  auto dense_inputs(std::size_t l) const {
    return [z = &values_[shape_.layers[l - 1].first_unit]](Index i) { return Entry<Vector>{i, z[i]}; };
  }

  static Vector squares(const Vector* values, Index n) {
    Vector total = Scalar(0);
    for (Index i = 0; i < n; ++i) total = madd(values[i], values[i], total);
    return total;
  }

  // a_k = b_k + Σ_i w_ik x_i.
  template <class Source>
  void affine(const Layer layer, Index count, Source input) {
    const Scalar* const weights = weights_;
    Vector* const out = &values_[layer.first_unit];
    in_blocks<kBlock>(layer.units, [=](Index k, auto size) {
      constexpr int kSize = decltype(size)::value;
      Vector total[kSize];
      FASTLS_UNROLL
      for (int b = 0; b < kSize; ++b) total[b] = Lanes::load(weights + (layer.first_bias + k + b) * kStride);
      for (Index e = 0; e < count; ++e) {
        const Entry<Vector> x = input(e);
        const Scalar* const w = weights + (layer.first_weight + x.input * layer.row_size + k) * kStride;
        FASTLS_UNROLL
        for (int b = 0; b < kSize; ++b) total[b] = madd(Lanes::load(w + b * kStride), x.value, total[b]);
      }
      FASTLS_UNROLL
      for (int b = 0; b < kSize; ++b) out[k + b] = total[b];
    });
  }

  // ∂/∂b_k = δ_k and ∂/∂w_ik = δ_k x_i.
  template <class Source>
  void add_affine_gradient(const Layer layer, Index count, Source input, Scalar* target) const {
    const Vector* const slopes = &slopes_[layer.first_unit];
    in_blocks<kBlock>(layer.units, [=](Index k, auto size) {
      constexpr int kSize = decltype(size)::value;
      Vector slope[kSize];
      FASTLS_UNROLL
      for (int b = 0; b < kSize; ++b) {
        slope[b] = slopes[k + b];
        Lanes::add(target + (layer.first_bias + k + b) * kStride, slope[b], Scalar(1));
      }
      for (Index e = 0; e < count; ++e) {
        const Entry<Vector> x = input(e);
        Scalar* const w = target + (layer.first_weight + x.input * layer.row_size + k) * kStride;
        FASTLS_UNROLL
        for (int b = 0; b < kSize; ++b) Lanes::add(w + b * kStride, slope[b], x.value);
      }
    });
  }

  // With s_kf = Σ_i v_ikf x_i, the double sum takes linear time:
  //   ½ Σ_i Σ_{j>i} ⟨v_ik, v_jk⟩ x_i x_j = ¼ Σ_f (s_kf² − Σ_i (v_ikf x_i)²).
  void add_pairs() {
    const Layer layer = shape_.layers[0];
    const Index factors = shape_.factors, count = count_;
    const Scalar* const weights = weights_;
    const auto input = sparse_inputs();
    Vector *const out = values_.data(), *const sums = sums_.data(), *const squared = squared_sums_.data();
    in_blocks<kBlock / 2>(layer.units, [=](Index k, auto size) {
      constexpr int kSize = decltype(size)::value;
      Vector all[kSize], diagonal[kSize], s[kSize];
      FASTLS_UNROLL
      for (int b = 0; b < kSize; ++b) all[b] = diagonal[b] = Scalar(0);
      for (Index at = k; at < factors * layer.units; at += layer.units) {
        FASTLS_UNROLL
        for (int b = 0; b < kSize; ++b) s[b] = Scalar(0);
        for (Index e = 0; e < count; ++e) {
          const Entry<Vector> x = input(e);
          const Scalar* const v = weights + (x.input * layer.row_size + layer.units + at) * kStride;
          FASTLS_UNROLL
          for (int b = 0; b < kSize; ++b) {
            const Vector term = Lanes::load(v + b * kStride) * x.value;
            s[b] = s[b] + term;
            diagonal[b] = madd(term, term, diagonal[b]);
          }
        }
        FASTLS_UNROLL
        for (int b = 0; b < kSize; ++b) {
          sums[at + b] = s[b];
          all[b] = madd(s[b], s[b], all[b]);
        }
      }
      FASTLS_UNROLL
      for (int b = 0; b < kSize; ++b) {
        squared[k + b] = all[b];
        out[k + b] = madd(all[b] - diagonal[b], Scalar(0.25), out[k + b]);
      }
    });
  }

  // ∂/∂v_ikf = ½ δ_k x_i (s_kf − v_ikf x_i).
  void add_pair_gradient(Scalar* target) const {
    const Index units = shape_.layers[0].units, row_size = shape_.layers[0].row_size;
    const Vector *const slopes = slopes_.data(), *const sums = sums_.data();
    const Scalar* const weights = weights_;
    // Last in, first out: the forward pass left the last inputs' weights nearest in the cache.
    for (Index e = count_ - 1; e >= 0; --e) {
      const Vector x = row_[e].value, half_x = x * Vector(Scalar(0.5)), minus_x = x * Vector(Scalar(-1));
      const Index first = row_[e].input * row_size + units;
      in_blocks<kBlock>(units, [=](Index k, auto size) {
        constexpr int kSize = decltype(size)::value;
        Vector slope[kSize];
        FASTLS_UNROLL
        for (int b = 0; b < kSize; ++b) slope[b] = slopes[k + b] * half_x;
        for (Index at = k; at < row_size - units; at += units) {
          FASTLS_UNROLL
          for (int b = 0; b < kSize; ++b) {
            const Index v = (first + at + b) * kStride;
            Lanes::add(target + v, slope[b], madd(Lanes::load(weights + v), minus_x, sums[at + b]));
          }
        }
      });
    }
  }

  const Shape& shape_;
  // For each unit its value and δ; for the first layer s_kf (factor by factor) and Σ_f s_kf².
  Buffer<Vector> values_, slopes_, sums_, squared_sums_;
  const Scalar* weights_ = nullptr;
  const Input* row_ = nullptr;
  Index count_ = 0;
};

// How many rows of this much work take about a million multiplications: a task, or the time between polls.
inline Index rows_per_slice(double work) { return static_cast<Index>(1e6 / work) + 1; }

}  // namespace fastls::fmlp
