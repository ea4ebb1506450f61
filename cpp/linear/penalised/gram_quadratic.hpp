// The Quadratic of moments, whose cost does not depend on the rows. Symbols as in quadratic.hpp.
#pragma once

#include "kernels/vectors.hpp"
#include "linear/penalised/quadratic.hpp"
#include "linear/solve/normal.hpp"

namespace fastls {

template <class T>
class GramQuadratic final : public Quadratic<T> {
 public:
  // It keeps no reference to the moments.
  GramQuadratic(const Moments& moments, bool fit_intercept, Team& team)
      : p_(moments.features), stride_(round_up(p_, simd::Doubles::kLanes)) {
    require_memory(static_cast<double>(sizeof(T) * (p_ + moments.targets) * stride_), "the Gram matrix");
    rows_.assign((p_ + moments.targets) * stride_, 0.0);
    const Normal normal(moments, 0, fit_intercept);
    team.run(ceil_div(p_, kRowsInTask), [&](Index task, int) {
      normal.fill(rows_.data(), stride_, task * kRowsInTask, std::min(p_, (task + 1) * kRowsInTask));
    });
    team.run(ceil_div(p_, kRowsInTask), [&](Index task, int) {
      const Index end = std::min(p_, (task + 1) * kRowsInTask);
      for (Index j = 0; j < end; ++j) {
        for (Index i = std::max(task * kRowsInTask, j + 1); i < end; ++i) rows_[i * stride_ + j] = row(j)[i];
      }
    });

    ScaledColumns& scaled = this->columns = {p_, moments.weight().hi, {}};
    const auto mean = [&](Index j) { return fit_intercept ? normal.raw_origin(j) : 0.0; };
    for (Index j = 0; j < p_; ++j) {
      const Normal::Feature& feature = normal.features[j];
      scaled.columns.push_back({moments.scaling.scale[j] * feature.unit, mean(j) * feature.unit,
                                static_cast<double>(row(j)[j]), std::sqrt(feature.size), feature.rounding});
    }
    for (Index t = 0; t < moments.targets; ++t) {
      const Index y = moments.target(t);
      const DoubleDouble squares = normal.product(y, y);
      scaled.columns.push_back({moments.scaling.scale[y], mean(y), squares.hi,
                                std::sqrt(std::max(squares.hi, moments.sum(y, y).hi)), 0});
      totals_.push_back(static_cast<T>(squares));
      for (Index j = 0; j < p_; ++j)
        rows_[(p_ + t) * stride_ + j] = static_cast<T>(normal.product(j, y) * normal.features[j].unit);
    }
  }

  void products(Index j, const std::vector<Index>& others, T* out) const override {
    for (const Index i : others) *out++ = row(j)[i];
  }

  // With c = XᵀWy: g = c − G u, and Σ w r² = Σ w y² − uᵀ(c + g).
  T measure(Index target, const Support<T>& u, const ScaledPenalty&, const std::vector<Index>*, T* gradient,
            Team&) const override {
    const T* const c = row(p_ + target);
    std::copy_n(c, p_, gradient);
    for (Index i = 0; i < u.size(); ++i) add_multiple(gradient, -u.values[i], row(u.features[i]), p_);
    T rss = totals_[target];
    for (Index i = 0; i < u.size(); ++i) rss -= u.values[i] * (c[u.features[i]] + gradient[u.features[i]]);
    return rss;
  }

 private:
  static constexpr Index kRowsInTask = 32;

  const T* row(Index j) const { return &rows_[j * stride_]; }

  Index p_, stride_;
  Buffer<T> rows_;  // G, and then each target's c.
  std::vector<T> totals_;
};

}  // namespace fastls
