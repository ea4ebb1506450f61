// Wide fits: β = Zᵀa, where (ZZᵀ + αI) a = t. Z and t are the rows and targets times the roots of their
// weights. An intercept is removed by the Householder reflection that turns those roots into the first unit
// vector, dropping that row: centring would leave ZZᵀ singular.
#include <algorithm>
#include <limits>
#include <memory>

#include "linear/kernels/vectors.hpp"
#include "linear/solve/fit.hpp"
#include "linear/solve/normal.hpp"
#include "runtime/memory.hpp"

namespace fastls {
namespace {

// The columns of a block: with a thousand rows it stays in the second-level cache between its two passes.
constexpr Index kBlockColumns = 96;
// The dual's rank can be trusted if every column stands this far above the rounding of all of them together.
constexpr double kClearOfNoise = 1e3;
// A column that its weights bring below this has lost digits to underflow.
constexpr double kLeastValue = 1e-300;

struct RowWeights {
  // The rows of positive weight. With an intercept, the heaviest is moved to `anchor`.
  std::vector<Index> kept;
  std::vector<double> roots;
  Index anchor = -1;
  double anchor_root = 0, total = 0;

  RowWeights(const Rows& rows, bool fit_intercept) {
    for (Index i = 0; i < rows.count(); ++i) {
      const double weight = rows.weights ? (*rows.weights)[i] : 1;
      if (weight == 0) continue;
      kept.push_back(i);
      roots.push_back(std::sqrt(weight));
      total += weight;
    }
    if (!(total > 0 && std::isfinite(total)))
      throw std::invalid_argument("sample_weight must have a positive, finite sum");
    if (!fit_intercept) return;
    const auto heaviest = std::max_element(roots.begin(), roots.end()) - roots.begin();
    anchor = kept[heaviest];
    anchor_root = roots[heaviest];
    kept.erase(kept.begin() + heaviest);
    roots.erase(roots.begin() + heaviest);
  }

  Index count() const { return static_cast<Index>(kept.size()); }
};

// The weighted and reflected copy of a table.
struct Reflected {
  Index cols;
  std::unique_ptr<double[]> values;
  std::vector<DoubleDouble> means;
  // For each column, its norm and that of its inputs' rounding; both zero if rounding is all that it holds.
  std::vector<double> norms, noise;

  Reflected(const Table& table, const RowWeights& weights, Team& team)
      : cols(table.cols), values(new double[weights.count() * cols]), means(cols), norms(cols), noise(cols) {
    prefer_huge_pages(values.get(), weights.count() * cols * sizeof(double));
    std::vector<std::vector<double>> scratch(team.size());
    team.run(ceil_div(cols, kBlockColumns), [&](Index task, int id) {
      const auto first = table.columns.begin() + task * kBlockColumns;
      const Index width = std::min(kBlockColumns, cols - task * kBlockColumns);
      const Table block{table.rows, width, {first, first + width}, std::nullopt};
      scratch[id].resize(table.rows * width);
      block.read(0, table.rows, scratch[id].data(), width);
      reflect(block, scratch[id].data(), task * kBlockColumns, weights);
    });
  }

  void reflect(const Table& block, const double* x, Index at, const RowWeights& weights) {
    const Index width = block.cols;
    const double root_total = std::sqrt(weights.total);
    // Keeps the sums in the range of their terms, whatever the units of the weights.
    const double share = std::ldexp(1.0, -std::ilogb(root_total));
    double shift[kBlockColumns] = {}, sums[kBlockColumns] = {}, largest[kBlockColumns] = {},
           check[kBlockColumns] = {};
    if (weights.anchor >= 0) std::copy_n(x + weights.anchor * width, width, shift);
    for (Index i = 0; i < block.rows; ++i) {
      for (Index j = 0; j < width; ++j) check[j] += x[i * width + j] * 0;
    }
    if (std::any_of(check, check + width, [](double zero) { return zero != 0; })) throw NotFinite();
    for (Index i = 0; i < weights.count(); ++i) {
      const double* const row = x + weights.kept[i] * width;
      const double root = weights.roots[i], portion = root * share;
      for (Index j = 0; j < width; ++j) {
        const double weighted = root * (row[j] - shift[j]);
        sums[j] += portion * weighted;
        largest[j] = std::max(largest[j], std::abs(weighted));
      }
    }
    for (Index j = 0; j < width; ++j) {
      for (Index i = 0; i < weights.count() && largest[j] < kLeastValue; ++i) {
        if (weights.roots[i] >= 1 || x[weights.kept[i] * width + j] == shift[j]) continue;
        throw std::invalid_argument("X or y times sample_weight is too small for float64: rescale them");
      }
    }
    // Norms are summed relative to the largest entry, so that no square overflows.
    double pivot[kBlockColumns], inverse[kBlockColumns], squares[kBlockColumns] = {};
    for (Index j = 0; j < width; ++j) {
      pivot[j] =
          weights.anchor >= 0 ? sums[j] / (root_total * share) / (root_total + weights.anchor_root) : 0;
      means[at + j] = weights.anchor >= 0 ? two_sum(shift[j], sums[j] / (weights.total * share)) : 0.0;
      inverse[j] = 1 / std::max(largest[j], std::numeric_limits<double>::min());
    }
    for (Index i = 0; i < weights.count(); ++i) {
      const double* const row = x + weights.kept[i] * width;
      double* const out = &values[i * cols + at];
      const double root = weights.roots[i];
      for (Index j = 0; j < width; ++j) {
        const double z = out[j] = root * ((row[j] - shift[j]) - pivot[j]);
        squares[j] += (z * inverse[j]) * (z * inverse[j]);
      }
    }
    for (Index j = 0; j < width; ++j) {
      norms[at + j] = std::sqrt(squares[j]) / inverse[j];
      noise[at + j] = block.epsilon(j) * std::hypot(norms[at + j], root_total * means[at + j].hi);
    }
  }

  void drop_rounding(Index rows) {
    for (Index j = 0; j < cols; ++j) {
      if (norms[j] > kRoundings * noise[j]) continue;
      for (Index i = 0; i < rows && norms[j] > 0; ++i) values[i * cols + j] = 0;
      norms[j] = noise[j] = 0;
    }
  }
};

// coef[j][t] = Σ_i a_t[i] · scale_i · Z[i][j]. Ill conditioning makes these terms cancel, which needs
// `exact`.
void multiply_back(const Reflected& z, const ColumnScaling& scaling, const std::vector<Regression>& duals,
                   const std::vector<Index>& targets, bool exact, Solution& solution, Team& team) {
  const Index k = static_cast<Index>(solution.rss.size());
  team.run(ceil_div(z.cols, kBlockColumns), [&](Index task, int) {
    const Index at = task * kBlockColumns, width = std::min(kBlockColumns, z.cols - at);
    for (std::size_t t = 0; t < duals.size(); ++t) {
      double hi[kBlockColumns] = {}, lo[kBlockColumns] = {};
      for (std::size_t i = 0; i < duals[t].side.size(); ++i) {
        const double* const row = &z.values[i * z.cols + at];
        const DoubleDouble a = duals[t].coef[i];
        const double scale = scaling.scale[i];
        for (Index j = 0; j < width && !exact; ++j) hi[j] = madd(a.hi, row[j] * scale, hi[j]);
        for (Index j = 0; j < width && exact; ++j) {
          DoubleDouble total(hi[j], lo[j]);
          accumulate(total, loose_product(a, row[j] * scale));
          hi[j] = total.hi;
          lo[j] = total.lo;
        }
      }
      for (Index j = 0; j < width; ++j) solution.coef[(at + j) * k + targets[t]] = hi[j] + lo[j];
    }
  });
}

}  // namespace

std::optional<Fit> fit_dual(const Rows& rows, const std::vector<double>& alphas, bool fit_intercept) {
  const RowWeights weights(rows, fit_intercept);
  const Index n = weights.count(), p = rows.x.cols, k = rows.y.cols;
  const double entries = static_cast<double>(n) * static_cast<double>(p);
  const double rows_and_targets = static_cast<double>(n + k);
  // X and the coefficients, and then the rows' Gram matrix and the dual solutions, with their working copies.
  require_memory(8 * entries + 16.0 * static_cast<double>(p) * static_cast<double>(k) +
                     40.0 * static_cast<double>(n) * rows_and_targets,
                 "a fit of more columns than rows");
  Team team(entries * (3 + static_cast<double>(n) / 50));
  Reflected z(rows.x, weights, team);
  const Reflected y(rows.y, weights, team);
  z.drop_rounding(n);

  const Rows transposed{view_matrix(z.values.get(), p, n, 1, p), {p, 0, {}, std::nullopt}, std::nullopt};
  Fit out{Method::dual, Solution(p, k), n + fit_intercept, gather_moments(transposed, team)};
  const ColumnScaling& scaling = out.moments.scaling;
  // Each row carries its share of all the columns' rounding.
  double noise = 0, weakest = std::numeric_limits<double>::infinity();
  for (Index j = 0; j < p; ++j) {
    noise = std::hypot(noise, z.noise[j]);
    if (z.norms[j] > 0) weakest = std::min(weakest, z.norms[j]);
  }
  const Normal plain(out.moments, 0, false);
  for (Index i = 0; i < n; ++i) {
    const double norm = std::sqrt(plain.features[i].raw_size) / plain.features[i].unit / scaling.scale[i];
    out.moments.epsilon[i] =
        norm > 0 ? std::min(noise / norm * (weights.roots[i] / std::sqrt(weights.total)), 1.0) : 1;
  }

  Ladder ladder(out.moments, &transposed, false, team);
  for (const auto& [alpha, targets] : group_by_alpha(alphas)) {
    std::vector<Regression> duals(targets.size());
    // The dual solution goes as y / X², which can vanish where y / X does not. So y is brought near 1.
    std::vector<double> units(targets.size(), 1);
    for (std::size_t t = 0; t < targets.size(); ++t) {
      const double norm = y.norms[targets[t]];
      if (std::isnormal(norm)) units[t] = std::ldexp(1.0, std::ilogb(norm));
      for (Index i = 0; i < n; ++i)
        duals[t].side.push_back(y.values[i * k + targets[t]] / units[t] * scaling.scale[i]);
    }
    const Ladder::Outcome outcome = ladder.solve(duals, alpha);
    if (outcome.rank < n && weakest < kClearOfNoise * noise) return std::nullopt;
    multiply_back(z, scaling, duals, targets, !outcome.well_conditioned, out.solution, team);

    for (std::size_t t = 0; t < targets.size(); ++t) {
      // The residual t − ZZᵀa is α·a, and whatever lies outside the range of Z.
      double rss = outcome.unreachable[t];
      for (Index i = 0; i < n; ++i) rss += std::pow(alpha * scaling.scale[i] * duals[t].coef[i].hi, 2);
      DoubleDouble intercept = y.means[targets[t]];
      for (Index j = 0; j < p; ++j) {
        const double coef = out.solution.coef[j * k + targets[t]] *= units[t];
        if (fit_intercept) intercept -= z.means[j] * coef;
      }
      out.solution.intercept[targets[t]] = intercept.hi;
      out.solution.rss[targets[t]] = rss * units[t] * units[t];
      out.solution.rank[targets[t]] = alpha == 0 ? outcome.rank : Solution::kUnknownRank;
    }
  }
  out.solution.require_finite();
  return out;
}

}  // namespace fastls
