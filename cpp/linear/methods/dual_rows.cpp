#include "linear/methods/dual_rows.hpp"

#include "kernels/vectors.hpp"
#include "linear/moments/plan.hpp"
#include "linear/solve/precision.hpp"
#include "runtime/memory.hpp"

namespace fastls {
namespace {

// A column that its weights bring below this has lost digits to underflow.
constexpr double kLeastValue = 1e-300;

// Subtracts the anchor row from a block of a sparse table of large integers, before they are rounded.
void shift_entries(const Table& table, Index at, Index width, Index anchor, double* block, double* offsets) {
  const SparseRows& x = *table.sparse;
  std::copy_n(block + anchor * width, width, offsets);
  for (Index i = 0; i < table.rows; ++i) {
    double* const row = block + i * width;
    for (Index j = 0; j < width; ++j) row[j] = -offsets[j];
    for (Index e = x.starts[i]; e < x.starts[i + 1] && x.columns[e] < at + width; ++e) {
      if (const Index j = x.columns[e] - at; j >= 0) x.values.read_less(offsets[j], e, 1, row + j);
    }
  }
}

}  // namespace

RowWeights::RowWeights(const Rows& rows, bool fit_intercept) {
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

Reflected::Reflected(const Table& table, const RowWeights& weights, Team& team)
    : cols(table.cols), values(new double[weights.count() * cols]), means(cols), norms(cols), noise(cols) {
  prefer_huge_pages(values.get(), weights.count() * cols * sizeof(double));
  std::vector<std::vector<double>> scratch(team.size());
  team.run(ceil_div(cols, kBlockColumns), [&](Index task, int id) {
    const Index at = task * kBlockColumns, width = std::min(kBlockColumns, cols - at);
    scratch[id].resize(table.rows * width);
    table.read_columns(at, width, scratch[id].data());
    // Large integers are shifted before they are rounded.
    double offsets[kBlockColumns] = {};
    for (Index j = 0; j < width && weights.anchor >= 0 && !table.sparse; ++j) {
      if (!table.columns[at + j].rounds()) continue;
      offsets[j] = scratch[id][weights.anchor * width + j];
      table.columns[at + j].read_less(offsets[j], 0, table.rows, &scratch[id][j], width);
    }
    if (weights.anchor >= 0 && table.sparse && table.sparse->values.rounds())
      shift_entries(table, at, width, weights.anchor, scratch[id].data(), offsets);
    reflect(table, scratch[id].data(), at, width, weights);
    for (Index j = 0; j < width; ++j) means[at + j] += offsets[j];
  });
  // Reflecting rounds too.
  const std::vector<double> epsilons = table.epsilons();
  for (Index j = 0; j < cols; ++j) noise[j] = std::max(noise[j] * epsilons[j], norms[j] * 0x1p-52);
}

void Reflected::reflect(const Table& table, const double* x, Index at, Index width,
                        const RowWeights& weights) {
  const double root_total = std::sqrt(weights.total);
  // Keeps the sums in the range of their terms, whatever the units of the weights.
  const double share = std::ldexp(1.0, -std::ilogb(root_total));
  double shift[kBlockColumns] = {}, sums[kBlockColumns] = {}, largest[kBlockColumns] = {},
         check[kBlockColumns] = {};
  if (weights.anchor >= 0) std::copy_n(x + weights.anchor * width, width, shift);
  for (Index i = 0; i < table.rows; ++i) {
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
    pivot[j] = weights.anchor >= 0 ? sums[j] / (root_total * share) / (root_total + weights.anchor_root) : 0;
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
    noise[at + j] = std::hypot(norms[at + j], root_total * means[at + j].hi);
  }
}

void Reflected::drop_rounding(Index rows) {
  for (Index j = 0; j < cols; ++j) {
    if (norms[j] > kRoundings * noise[j]) continue;
    for (Index i = 0; i < rows && norms[j] > 0; ++i) values[i * cols + j] = 0;
    norms[j] = noise[j] = 0;
  }
}

double dual_nanoseconds(const Rows& rows) {
  const auto n = static_cast<double>(rows.count_positive()), p = static_cast<double>(rows.x.cols),
             k = static_cast<double>(rows.y.cols);
  // X and the coefficients, and then the rows' Gram matrix and the dual solutions, with their working copies.
  require_memory(8 * n * p + 16 * p * k + 40 * n * (n + k), "a fit of more columns than rows");
  return n * p * (3 + n / 50);
}

DualRows::DualRows(const Rows& rows, bool fit_intercept, bool penalised, Team& team)
    : weights(rows, fit_intercept), z(rows.x, weights, team), t(rows.y, weights, team), penalised(penalised) {
  if (!penalised) z.drop_rounding(count());
  std::vector<double> each(z.cols);
  for (Index j = 0; j < z.cols; ++j) each[j] = noise_within(z.noise[j], z.norms[j]);
  const double noise = norm_of(each);
  for (const double root : weights.roots) row_noise.push_back(noise * (root / std::sqrt(weights.total)));
}

Rows DualRows::transposed() const {
  return {
      view_matrix(z.values.get(), z.cols, count(), 1, z.cols), {z.cols, 0, {}, std::nullopt}, std::nullopt};
}

double DualRows::noise_within(double noise, double left) const {
  return std::min(noise, kRoundings * left * std::sqrt(static_cast<double>(count())));
}

Moments DualRows::gram(Team& team, bool exact) const {
  GramPlan plan = plan_gram(transposed(), exact);
  plan.shifted = false;
  Moments moments = gather_moments(transposed(), plan, team);
  for (Index i = 0; i < count(); ++i) {
    const double norm = std::sqrt(moments.squares(i, false)) / moments.scaling.scale[i];
    moments.epsilon[i] = norm > 0 ? std::min(row_noise[i] / norm, 1.0) : 1;
  }
  return moments;
}

// With u the unit vector of the roots, the reflection is I − (u + e₀)(u + e₀)ᵀ / (1 + u₀).
std::vector<double> DualRows::unreflect(const double* basis, Index cols) const {
  const Index anchored = weights.anchor >= 0;
  std::vector<double> out((count() + anchored) * cols);
  double* const kept = out.data() + anchored * cols;
  std::copy_n(basis, count() * cols, kept);
  for (auto v = reflections.rbegin(); v != reflections.rend(); ++v) {
    std::vector<double> along(cols);
    for (Index i = 0; i < count(); ++i) add_multiple(along.data(), (*v)[i], kept + i * cols, cols);
    for (Index i = 0; i < count(); ++i) add_multiple(kept + i * cols, -(*v)[i], along.data(), cols);
  }
  if (!anchored) return out;
  const double length = std::sqrt(weights.total);
  for (Index i = 0; i < count(); ++i)
    add_multiple(out.data(), -weights.roots[i] / length, kept + i * cols, cols);
  for (Index i = 0; i < count(); ++i) {
    add_multiple(&out[(i + 1) * cols], weights.roots[i] / (length + weights.anchor_root), out.data(), cols);
  }
  return out;
}

}  // namespace fastls
