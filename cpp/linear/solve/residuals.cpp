#include "linear/solve/residuals.hpp"

#include "kernels/vectors.hpp"
#include "linear/moments/reader.hpp"

namespace fastls {
namespace {

using simd::Doubles;
using DoubleDoubles = Twofold<Doubles>;
constexpr int kLanes = Doubles::kLanes;

// Half the first-level cache holds this many rows of 32 columns.
constexpr Index kPanelRows = 64;
// Independent sums of the gradient, to cover the latency of an addition. It divides every panel's rows.
constexpr int kChains = 4;
// With more coefficients than this in all, a panel takes long enough to hide a poll.
constexpr Index kPolledCoefficients = 4096;

// sum += a · z.
template <bool Exact>
FASTLS_INLINE void add_product(DoubleDoubles& sum, const DoubleDoubles& a, Doubles z) {
  if constexpr (Exact) {
    accumulate(sum, loose_product(a, z));
  } else {
    sum.hi = madd(a.hi, z, sum.hi);
  }
}

// Double-double values with their halves apart, so that they load as vectors.
struct Halves {
  Buffer<double> hi, lo;

  explicit Halves(Index size) : hi(size), lo(size) {}
  DoubleDoubles load(Index i) const { return {Doubles::load(&hi[i]), Doubles::load(&lo[i])}; }
  void store(Index i, const DoubleDoubles& values) {
    values.hi.store(&hi[i]);
    values.lo.store(&lo[i]);
  }
};

// One thread's part of a pass. The gradients have `width` entries for each regression.
struct Worker {
  Panel panel;
  Halves weighted_residuals, gradients;
  std::vector<double> rss;
  Lookahead ahead;
};

// The residuals z_column + Σ_j negated_j z_j of kLanes rows.
template <bool Exact>
DoubleDoubles residuals_of(const Panel& panel, Index row, Index column, const Halves& negated, Index at,
                           Index width, Lookahead::Cursor& ahead) {
  DoubleDoubles sums[kLanes];
  FASTLS_UNROLL
  for (int i = 0; i < kLanes; ++i) sums[i] = DoubleDoubles(0.0);
  for (Index j = 0; j < width; j += kLanes) {
    ahead.step();
    const DoubleDoubles coef = negated.load(at + j);
    const double* const z = panel.at(row, j);
    FASTLS_UNROLL
    for (int i = 0; i < kLanes; ++i) add_product<Exact>(sums[i], coef, Doubles::load(z + i * kStrip));
  }
  // Transposing turns kLanes sums across lanes into one sum of vectors.
  Doubles hi[kLanes], lo[kLanes];
  double own[kLanes];
  FASTLS_UNROLL
  for (int i = 0; i < kLanes; ++i) {
    hi[i] = sums[i].hi;
    lo[i] = sums[i].lo;
    own[i] = column == Regression::kNoColumn ? 0 : panel.at(row, column)[i * kStrip];
  }
  simd::transpose(hi);
  if constexpr (Exact) simd::transpose(lo);
  DoubleDoubles total(Doubles::load(own));
  FASTLS_UNROLL
  for (int i = 0; i < kLanes; ++i) {
    if constexpr (Exact) {
      accumulate(total, DoubleDoubles(hi[i], lo[i]));
    } else {
      total.hi += hi[i];
    }
  }
  return Exact ? normalised(total) : total;
}

template <bool Exact>
void add_panel(Worker& worker, Index rows, const double* weights, const std::vector<Regression*>& regressions,
               const Halves& negated, Index width) {
  const Index count = static_cast<Index>(regressions.size());
  Lookahead::Cursor ahead =
      worker.ahead.spread_over(count * (width / kLanes) * (rows / kLanes + rows / kChains));
  Halves& wr = worker.weighted_residuals;
  for (Index t = 0; t < count; ++t) {
    Doubles rss = 0.0;
    for (Index i = 0; i < rows; i += kLanes) {
      const DoubleDoubles all =
          residuals_of<Exact>(worker.panel, i, regressions[t]->column, negated, t * width, width, ahead);
      // A row of weight zero may have an infinite residual.
      const Doubles w = Doubles::load(weights + i), counted = less(0.0, w);
      const DoubleDoubles r(all.hi & counted, all.lo & counted), product = loose_product(r, w);
      wr.store(i, product);
      rss = madd(product.hi, r.hi, rss);
    }
    worker.rss[t] += sum(rss);

    for (Index j = 0; j < width; j += kLanes) {
      DoubleDoubles chains[kChains];
      FASTLS_UNROLL
      for (int c = 0; c < kChains; ++c) chains[c] = DoubleDoubles(0.0);
      const double* const z = worker.panel.at(0, j);
      for (Index i = 0; i < rows; i += kChains) {
        ahead.step();
        FASTLS_UNROLL
        for (int c = 0; c < kChains; ++c) {
          add_product<Exact>(chains[c], DoubleDoubles(wr.hi[i + c], wr.lo[i + c]),
                             Doubles::load(z + (i + c) * kStrip));
        }
      }
      DoubleDoubles total = worker.gradients.load(t * width + j);
      FASTLS_UNROLL
      for (int c = 0; c < kChains; ++c) accumulate(total, chains[c]);
      worker.gradients.store(t * width + j, normalised(total));
    }
  }
}

}  // namespace

void measure_residuals(const Rows& rows, const ColumnScaling& scaling,
                       const std::vector<Regression*>& regressions, bool exact, Team& team) {
  const Index p = rows.x.cols, width = round_up(p + 1, kLanes),
              count = static_cast<Index>(regressions.size());
  // Shifting rounds, so an exact pass reads z + offset, and the coefficient of the ones makes up for it.
  const PanelReader reader(rows, scaling, !exact);
  const auto offset = [&](Index j) { return j >= 0 ? -reader.offsets_left()[j] : 0.0; };

  Halves negated(count * width);
  for (Index t = 0; t < count; ++t) {
    Regression& regression = *regressions[t];
    DoubleDouble constant = regression.coef[p] + offset(regression.column);
    for (Index j = 0; j <= p; ++j) {
      const DoubleDouble coef = j < p ? regression.coef[j] : constant;
      constant -= coef * offset(j);
      negated.hi[t * width + j] = -coef.hi;
      negated.lo[t * width + j] = -coef.lo;
    }
    regression.gradient.assign(p + 1, 0.0);
    regression.rss = 0.0;
  }

  const Chunks chunks(rows.count(), kPanelRows);
  std::vector<std::optional<Worker>> workers(team.size());
  team.reduce(
      chunks.count(),
      [&](Index chunk, int id) {
        if (!workers[id]) {
          workers[id] = {{rows.width(), chunks.panel_rows},
                         Halves(chunks.panel_rows),
                         Halves(count * width),
                         std::vector<double>(count),
                         {}};
        }
        Worker& worker = *workers[id];
        chunks.for_panels(chunk, [&](Index first, Index size, Index next_size) {
          if (count * width > kPolledCoefficients) team.poll();
          double weights[kPanelRows] = {};  // Rows past the end are left over from before, and weigh nothing.
          reader.read(first, size, worker.panel);
          reader.read_weights(first, size, weights);
          reader.look_ahead(first + size, next_size, worker.ahead);
          (exact ? add_panel<true> : add_panel<false>)(worker, round_up(size, Chunks::kRowStep), weights,
                                                       regressions, negated, width);
        });
      },
      [&](Index, int id) {
        Worker& worker = *workers[id];
        for (Index t = 0; t < count; ++t) {
          regressions[t]->rss += std::exchange(worker.rss[t], 0);
          for (Index j = 0, e = t * width; j <= p; ++j, ++e) {
            regressions[t]->gradient[j] += DoubleDouble(std::exchange(worker.gradients.hi[e], 0),
                                                        std::exchange(worker.gradients.lo[e], 0));
          }
        }
      });

  for (Regression* regression : regressions) {
    for (Index j = 0; j < p; ++j) regression->gradient[j] -= regression->gradient[p] * offset(j);
  }
}

void measure_residuals(const Moments& moments, Regression& regression) {
  const Index size = moments.features + 1, column = regression.column;
  const std::vector<DoubleDouble>& coef = regression.coef;
  // With S the sums of [x, 1] and c their products with the column: gradient = c − S·coef.
  std::vector<DoubleDouble> products(size, 0.0);
  for (Index j = 0; j < size && column >= 0; ++j)
    products[j] = moments.sum(std::min(j, column), std::max(j, column));
  std::vector<DoubleDouble>& gradient = regression.gradient = products;
  for (Index i = 0; i < size; ++i) {
    const DoubleDouble* const row = &moments.sum(i, i);
    gradient[i] -= dot(row, &coef[i], size - i);
    add_multiple(gradient.data() + i + 1, -coef[i], row + 1, size - i - 1);
  }
  const DoubleDouble squares = column >= 0 ? moments.sum(column, column) : 0.0;
  regression.rss =
      squares - dot(coef.data(), products.data(), size) - dot(coef.data(), gradient.data(), size);
}

}  // namespace fastls
