#include "linear/selection/exact_errors.hpp"

#include "kernels/vectors.hpp"
#include "linear/solve/ladder.hpp"

namespace fastls {
namespace {

using simd::Doubles;
using DoubleDoubles = Twofold<Doubles>;
constexpr int kLanes = Doubles::kLanes;

// A leverage has an error of about this times its amplification, and 1 − leverage must stand 1e7 above that.
constexpr double kLeastSlack = 0x1p-100 * 1e7;
// The rows that are read at a time, one to a lane.
constexpr Index kReadRows = 64;

DoubleDoubles spread(DoubleDouble value) { return {value.hi, value.lo}; }

// One alpha's fit, applied to kLanes rows at a time.
class ExactFit {
 public:
  ExactFit(const Moments& moments, bool fit_intercept, double alpha, Team& team)
      : moments_(moments),
        system_(moments, alpha, fit_intercept, team),
        fits_(moments.targets),
        v_(moments.features) {
    for (Index t = 0; t < moments.targets; ++t) fits_[t].column = moments.target(t);
    system_.solve(pointers_to(fits_));
    const NullSpace<DoubleDouble> null_space = *NullSpace<DoubleDouble>::find(system_, Measure());
    for (Regression& fit : fits_) null_space.minimise_norm(fit);
    const Factor<DoubleDouble>& factor = system_.factor;
    for (Index i = 0; i < factor.rank; ++i) inverses_.push_back(DoubleDouble(1.0) / factor.row(i)[i]);
  }

  // In the caller's units.
  Doubles error(const DoubleDoubles* z, Index t) const {
    const Regression& fit = fits_[t];
    DoubleDoubles total = z[fit.column];
    for (Index j = 0; j <= moments_.features; ++j)
      accumulate(total, loose_product(z[j], spread(-fit.coef[j])));
    return (total.hi + total.lo) * (1 / moments_.scaling.scale[fit.column]);
  }

  // 1 − h, where h = w · (1 / Σw + ‖R⁻ᵀu‖²) for the row u about the origin.
  Doubles slack(const DoubleDoubles* z, Doubles weights) {
    const Normal& normal = system_.normal;
    const Factor<DoubleDouble>& factor = system_.factor;
    for (Index i = 0; i < factor.rank; ++i) {
      const Index j = factor.order[i];
      DoubleDoubles centred = z[j];
      accumulate(centred, spread(-normal.origin[j]));
      v_[i] = {centred.hi * normal.features[j].unit, centred.lo * normal.features[j].unit};
    }
    DoubleDoubles squares = spread(normal.fit_intercept ? DoubleDouble(1.0) / moments_.weight() : 0.0);
    Doubles amplification = 0.0;
    for (Index i = 0; i < factor.rank; ++i) {
      const DoubleDoubles v = v_[i] = normalised(loose_product(normalised(v_[i]), spread(inverses_[i])));
      accumulate(squares, loose_product(v, v));
      amplification += (v.hi * inverses_[i].hi) * (v.hi * inverses_[i].hi);
      const DoubleDouble* const row = factor.row(i);
      for (Index j = i + 1; j < factor.rank; ++j) accumulate(v_[j], loose_product(v, spread(-row[j])));
    }
    DoubleDoubles rest(Doubles(1.0));
    accumulate(rest, loose_product(squares, -weights));
    const Doubles value = rest.hi + rest.lo, least = madd(amplification, weights, 1.0) * kLeastSlack;
    return select(less(least, value), value, std::numeric_limits<double>::quiet_NaN());
  }

  bool has_full_rank() const { return system_.factor.rank == moments_.features; }

  // After slack(), at full rank: the row x about the origin and (G + αI)⁻¹x, both in the caller's units.
  void influence(const DoubleDoubles* z, Doubles* x, Doubles* solved) {
    const Normal& normal = system_.normal;
    const Factor<DoubleDouble>& factor = system_.factor;
    for (Index i = factor.rank - 1; i >= 0; --i) {
      const DoubleDouble* const row = factor.row(i);
      for (Index j = i + 1; j < factor.rank; ++j) accumulate(v_[i], loose_product(v_[j], spread(-row[j])));
      v_[i] = normalised(loose_product(normalised(v_[i]), spread(inverses_[i])));
      const Index j = factor.order[i];
      const double scale = moments_.scaling.scale[j];
      DoubleDoubles centred = z[j];
      accumulate(centred, spread(-normal.origin[j]));
      x[j] = (centred.hi + centred.lo) * (1 / scale);
      solved[j] = v_[i].hi * (normal.features[j].unit * scale * moments_.scaling.weight_scale);
    }
  }

 private:
  const Moments& moments_;
  const FactoredSystem<DoubleDouble> system_;
  std::vector<Regression> fits_;
  std::vector<DoubleDouble> inverses_;
  Buffer<DoubleDoubles> v_;
};

// z[group · m + j] holds column j of a group of kLanes rows.
void read_exactly(const Rows& rows, const ColumnScaling& scaling, Index first, Index count,
                  DoubleDoubles* z) {
  const Index p = rows.x.cols, m = rows.width();
  std::vector<double> values(kReadRows * m, 1.0);
  rows.x.read(first, count, values.data(), m);
  rows.y.read(first, count, &values[p + 1], m);
  std::vector<double> rests(values.size());
  for (Index i = 0; rows.x.sparse && rows.x.sparse->values.rounds() && i < count; ++i) {
    const SparseRows& x = *rows.x.sparse;
    for (Index e = x.starts[first + i]; e < x.starts[first + i + 1]; ++e)
      x.values.read_rests(0, e, 1, &rests[i * m + x.columns[e]]);
  }
  for (Index j = 0; j < m; ++j) {
    double hi[kReadRows], lo[kReadRows];
    for (Index i = 0; i < kReadRows; ++i) hi[i] = values[i * m + j], lo[i] = rests[i * m + j];
    const Column* const column = j > p                     ? &rows.y.columns[j - p - 1]
                                 : j < p && !rows.x.sparse ? &rows.x.columns[j]
                                                           : nullptr;
    if (column && column->rounds()) column->read_rests(0, first, count, lo);
    const double scale = scaling.scale[j];
    for (Index i = 0; i < kReadRows; i += kLanes) {
      DoubleDoubles value = two_sum(Doubles::load(hi + i) * scale, Doubles(-scaling.shift[j] * scale));
      value.lo += Doubles::load(lo + i) * scale;
      z[i / kLanes * m + j] = normalised(value);
    }
  }
}

}  // namespace

void exact_errors(const Moments& moments, bool fit_intercept, const std::vector<double>& alphas,
                  const Rows& rows, bool left_out, double* out) {
  const Index n = rows.count(), m = rows.width(), k = rows.y.cols, fits = static_cast<Index>(alphas.size());
  Team team(static_cast<double>(fits) * (10 * factor_nanoseconds(moments) + 5 * gather_nanoseconds(rows)));
  team.run(fits, [&](Index a, int) {
    Team alone = team.nested();
    ExactFit fit(moments, fit_intercept, alphas[a], alone);
    Buffer<DoubleDoubles> z(kReadRows / kLanes * m);
    for (Index first = 0; first < n; first += kReadRows) {
      const Index count = std::min(kReadRows, n - first);
      read_exactly(rows, moments.scaling, first, count, z.data());
      double weights[kReadRows], errors[kLanes];
      std::fill_n(weights, kReadRows, 1.0);
      if (rows.weights) rows.weights->read(first, count, weights);
      for (Index i = 0; i < count; i += kLanes) {
        if (i == 0 || m > kSmallFactor) team.poll();
        const DoubleDoubles* const group = &z[i / kLanes * m];
        const Doubles slack =
            left_out ? fit.slack(group, Doubles::load(weights + i) * moments.scaling.weight_scale) : 1.0;
        for (Index t = 0; t < k; ++t) {
          (fit.error(group, t) / slack).store(errors);
          for (Index e = i; e < std::min(i + kLanes, count); ++e)
            out[(a * n + first + e) * k + t] = errors[e - i];
        }
      }
    }
  });
}

void pivotal_errors(const Moments& moments, bool fit_intercept, const std::vector<double>& alphas,
                    const Rows& rows, const SharedFits& shared, double* out) {
  constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
  const Index n = rows.count(), m = rows.width(), p = rows.x.cols, k = rows.y.cols, rank = shared.rank;
  Team team(10 * factor_nanoseconds(moments));
  ExactFit fit(moments, fit_intercept, alphas[0], team);
  std::fill_n(out, shared.fits * n * k, kNaN);
  if (!fit.has_full_rank()) return;
  Buffer<DoubleDoubles> z(kReadRows / kLanes * m);
  Buffer<Doubles> x(p), z0(p), u(rank), v(rank), residuals(k), moved(k);
  for (Index first = 0; first < n; first += kReadRows) {
    const Index count = std::min(kReadRows, n - first);
    read_exactly(rows, moments.scaling, first, count, z.data());
    double weights[kReadRows], errors[kLanes];
    std::fill_n(weights, kReadRows, 1.0);
    if (rows.weights) rows.weights->read(first, count, weights);
    for (Index i = 0; i < count; i += kLanes) {
      team.poll();
      const DoubleDoubles* const group = &z[i / kLanes * m];
      const Doubles w = Doubles::load(weights + i),
                    slack0 = fit.slack(group, w * moments.scaling.weight_scale);
      fit.influence(group, x.data(), z0.data());
      for (Index t = 0; t < k; ++t) residuals[t] = fit.error(group, t);
      // x and z₀ in the basis.
      std::fill(u.begin(), u.end(), Doubles(0.0)), std::fill(v.begin(), v.end(), Doubles(0.0));
      for (Index j = 0; j < p; ++j) {
        const double* const row = shared.basis + j * rank;
        for (Index r = 0; r < rank; ++r) u[r] = madd(x[j], row[r], u[r]), v[r] = madd(z0[j], row[r], v[r]);
      }
      for (Index a = 0; a < shared.fits; ++a) {
        Doubles gain = 0.0, size = 0.0;
        moved = residuals;
        for (Index r = 0; r < rank; ++r) {
          const Doubles step = v[r] * (alphas[a] - alphas[0]), term = step * shared.filters[a * rank + r];
          gain = madd(term, u[r], gain), size = madd(term, step, size);
          for (Index t = 0; t < k; ++t) moved[t] = madd(term, shared.loadings[r * k + t], moved[t]);
        }
        const Doubles slack = madd(w, gain, slack0), rounding = square_root(w * size) * shared.least_slack[a];
        for (Index t = 0; t < k; ++t) {
          select(less(rounding, slack), moved[t] / slack, kNaN).store(errors);
          for (Index e = i; e < std::min(i + kLanes, count); ++e)
            out[(a * n + first + e) * k + t] = errors[e - i];
        }
      }
    }
  }
}

}  // namespace fastls
