// The Quadratic of Columns, which forms only the products that it is asked for. Symbols as in quadratic.hpp,
// and z is a stored column: it is centred in the products, so that it may stay sparse.
#pragma once

#include <numeric>

#include "kernels/vectors.hpp"
#include "linear/penalised/columns.hpp"
#include "linear/penalised/quadratic.hpp"
#include "linear/penalised/rough_columns.hpp"

namespace fastls {

template <class T>
class ColumnQuadratic final : public Quadratic<T> {
 public:
  // The columns must outlive this.
  ColumnQuadratic(const Columns& z, Team& team) : z_(z), means_(z.features + z.targets) {
    const std::vector<T> weights(z.weights.begin(), z.weights.end());
    const DoubleDouble weight = std::accumulate(z.weights.begin(), z.weights.end(), DoubleDouble(0.0));
    this->screens = true;
    if (std::is_same_v<T, double> && !z[0].rows) rough_.emplace(z);
    this->columns = {z.features, weight.hi, std::vector<ScaledColumn>(means_.size())};
    for_features(z.features + z.targets, team, [&](Index j) {
      const DoubleDouble total = product(z[j], weights.data());
      const DoubleDouble mean = z.fit_intercept ? total / weight : 0.0;
      const double size = squares_of(z[j]), offset = z.offset[j] * z.unit[j];
      const double squares = std::max(size - (mean * total).hi, kFloat64Floor * size);
      const double raw = size + offset * (2 * total.hi + offset * weight.hi);
      const double rounding = j < z.features ? absent_squares(z.epsilon[j], raw, squares) : 0;
      this->columns.columns[j] = {z.unit[j], mean + offset, squares, std::sqrt(size), rounding};
      means_[j] = static_cast<T>(mean);
      if (rough_ && j < z.features) rough_->set(j, z[j].values);
    });
  }

  const Columns& stored() const { return z_; }
  // Of a stored column.
  T mean(Index j) const { return means_[j]; }

  void products(Index j, const std::vector<Index>& others, T* out) const override {
    Buffer<T> column(z_.rows, -means_[j]);
    z_[j].for_each([&](Index i, double value) { column[i] += T(value); });
    for (Index i = 0; i < z_.rows; ++i) column[i] *= T(z_.weights[i]);
    for (const Index i : others) *out++ = static_cast<T>(product(z_[i], column.data()));
  }

  T measure(Index target, const Support<T>& u, const ScaledPenalty& penalty, const std::vector<Index>* among,
            T* gradient, Team& team) const override {
    T level = means_[z_.features + target], rss = 0.0;
    for (Index i = 0; i < u.size(); ++i) level -= u.values[i] * means_[u.features[i]];
    Buffer<T> r(z_.rows, -level);
    const auto add = [out = r.data(), this](Index j, T factor) {
      z_[j].for_each([=](Index i, double value) { out[i] += factor * value; });
    };
    add(z_.features + target, 1.0);
    for (Index i = 0; i < u.size(); ++i) add(u.features[i], -u.values[i]);
    for (Index i = 0; i < z_.rows; ++i) {
      rss += r[i] * r[i] * z_.weights[i];
      r[i] *= T(z_.weights[i]);
    }
    std::optional<RoughColumns::Vector> rough;
    std::vector<char> active;
    if constexpr (std::is_same_v<T, double>) {
      if (rough_) rough = rough_->round(r.data()), active.resize(z_.features);
      for (Index i = 0; rough && i < u.size(); ++i) active[u.features[i]] = true;
    }
    for_features(among ? static_cast<Index>(among->size()) : z_.features, team, [&](Index place) {
      const Index j = among ? (*among)[place] : place;
      if (rough && !active[j] && rough->error < penalty.l1(j)) {
        const double near = rough_->product(j, *rough);
        gradient[j] = near;
        if (std::abs(near) + rough->error < penalty.l1(j)) return;
      }
      gradient[j] = static_cast<T>(product(z_[j], r.data()));
    });
    return rss;
  }

 private:
  // A task reads about this many values. A sum of the next figure's terms is within a few roundings.
  static constexpr Index kEntriesInTask = 1 << 16, kTermsInSum = 1024;

  template <class Visit>
  void for_features(Index count, Team& team, Visit visit) const {
    const Index each = kEntriesInTask / (z_.entries() / z_.features + 8) + 1;
    team.run(ceil_div(count, each), [&](Index task, int) {
      for (Index j = task * each; j < std::min(count, (task + 1) * each); ++j) visit(j);
    });
  }

  static DoubleDouble product(Columns::Slice column, const T* v) {
    DoubleDouble total = 0.0;
    for (Index first = 0; first < column.count; first += kTermsInSum) {
      const Index count = std::min(kTermsInSum, column.count - first);
      const double* const values = column.values + first;
      T part = 0.0;
      if (column.rows) {
        for (Index e = 0; e < count; ++e) part += v[column.rows[first + e]] * values[e];
      } else {
        part = dot(v + first, values, count);
      }
      total = first == 0 ? DoubleDouble(part) : total + part;
    }
    return total;
  }

  double squares_of(Columns::Slice column) const {
    constexpr Index kChains = 8;
    double chains[kChains] = {};
    const double *const w = z_.weights.data(), *const values = column.values;
    Index e = 0;
    for (; !column.rows && e + kChains <= column.count; e += kChains) {
      for (Index c = 0; c < kChains; ++c) chains[c] += w[e + c] * square(values[e + c]);
    }
    for (; e < column.count; ++e) chains[0] += w[column.rows ? column.rows[e] : e] * square(values[e]);
    return std::accumulate(chains, chains + kChains, 0.0);
  }

  const Columns& z_;
  std::vector<T> means_;
  std::optional<RoughColumns> rough_;
};

}  // namespace fastls
