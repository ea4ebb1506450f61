#include "linear/solve/factor.hpp"

#include <numeric>

#include "linear/kernels/cholesky.hpp"
#include "linear/kernels/vectors.hpp"
#include "runtime/random.hpp"

namespace fastls {
namespace {

// Inverse iteration from a random start is within a small factor of the smallest eigenvalue after three
// steps.
constexpr int kInverseIterations = 3;
// How far above the noise that estimate must lie for a factor without pivoting to be trusted.
constexpr double kMargin = 16;
// Pivoting keeps a column's coefficients on the basis small, in units of noise. A remainder this far above
// its own noise, for each basis column, needs no look at them.
constexpr double kClearlyPresent = 1e4;
// On a smaller basis, a column takes less time than a poll.
constexpr Index kPolledBasis = 16;

// The largest absolute row sum, with each column scaled by its size: a bound on the largest eigenvalue.
template <class T>
double scaled_norm(const std::vector<T>& a, const Normal& normal) {
  const Index p = normal.moments.features;
  std::vector<double> inverse(p), sums(p);
  for (Index j = 0; j < p; ++j)
    inverse[j] = normal.features[j].size > 0 ? 1 / std::sqrt(normal.features[j].size) : 0;
  double norm = 1;
  for (Index i = 0; i < p; ++i) {
    double row = sums[i];
    for (Index j = i; j < p; ++j) {
      const double entry = std::abs(static_cast<double>(a[i * p + j])) * inverse[i] * inverse[j];
      row += entry;
      sums[j] += entry;
    }
    norm = std::max(norm, row);
  }
  return norm;
}

}  // namespace

template <class T>
Factor<T>::Factor(const Normal& normal, Team& team)
    : size(normal.moments.features), rank(size), order(size), noise(size), r_(normal.matrix<T>()) {
  constexpr bool kFloat64 = std::is_same_v<T, double>;
  std::iota(order.begin(), order.end(), 0);
  double loudest = 0;
  for (Index j = 0; j < size; ++j) {
    const Normal::Feature& feature = normal.features[j];
    noise[j] = feature.rounding + (kFloat64 ? kFloat64Floor : kExactFloor) * feature.size;
    loudest = std::max(loudest, noise[j] / feature.size);
  }
  const double norm = scaled_norm(r_, normal);
  if constexpr (kFloat64) {
    if (cholesky(r_.data(), size, size)) {
      estimate_condition(normal, norm);
      if (smallest > kMargin * loudest) return;
    }
    r_ = normal.matrix<T>();
  }
  pivot(std::vector<T>(r_), team);
  estimate_condition(normal, norm);
}

// Whether the column at place k, whose part outside the first k has the squared norm `remainder`, lies within
// the noise of the columns that would cancel it.
template <class T>
bool Factor<T>::within_noise(Index k, double remainder) const {
  double total = noise[order[k]];
  if (!(remainder > total)) return true;
  if (remainder > kClearlyPresent * static_cast<double>(k) * total) return false;
  std::vector<T> coef(k);
  for (Index i = 0; i < k; ++i) coef[i] = r_[i * size + k];
  solve_upper(r_.data(), k, size, coef.data());
  for (Index i = 0; i < k; ++i) total += static_cast<double>(coef[i] * coef[i]) * noise[order[i]];
  return remainder <= total;
}

// Takes next the column that stands highest above its noise, so the choice ignores units.
template <class T>
void Factor<T>::pivot(const std::vector<T>& a, Team& team) {
  using std::sqrt;
  std::vector<T> remainder(size);
  for (Index j = 0; j < size; ++j) remainder[j] = a[j * size + j];
  const auto height = [&](Index place) {
    return noise[order[place]] > 0 ? static_cast<double>(remainder[place]) / noise[order[place]] : 0;
  };
  const auto exchange = [&](Index rows, Index one, Index other) {
    std::swap(order[one], order[other]);
    std::swap(remainder[one], remainder[other]);
    for (Index i = 0; i < rows; ++i) std::swap(r_[i * size + one], r_[i * size + other]);
  };

  for (Index k = 0; k < rank;) {
    if (k >= kPolledBasis) team.poll();
    Index best = k;
    for (Index j = k + 1; j < rank; ++j) best = height(j) > height(best) ? j : best;
    exchange(k, k, best);
    if (within_noise(k, static_cast<double>(remainder[k]))) {
      exchange(k, k, --rank);
      continue;
    }
    // R[k][j] = (A[k][j] − Σ_{i<k} R[i][k] · R[i][j]) / R[k][k]
    T* const row = &r_[k * size];
    for (Index j = k + 1; j < rank; ++j) {
      row[j] = a[std::min(order[k], order[j]) * size + std::max(order[k], order[j])];
    }
    for (Index i = 0; i < k; ++i) {
      const T* const above = &r_[i * size];
      if (static_cast<double>(above[k]) != 0)
        add_multiple(row + k + 1, -above[k], above + k + 1, rank - k - 1);
    }
    row[k] = sqrt(remainder[k]);
    const T inverse = T(1.0) / row[k];
    for (Index j = k + 1; j < rank; ++j) {
      row[j] *= inverse;
      remainder[j] -= row[j] * row[j];
    }
    ++k;
  }
}

template <class T>
void Factor<T>::estimate_condition(const Normal& normal, double norm) {
  Random random(0);
  std::vector<T> x(rank);
  std::vector<double> roots(rank);
  smallest = 1;
  for (Index i = 0; i < rank; ++i) {
    const double column_size = normal.features[order[i]].size;
    x[i] = random.uniform() - 0.5;
    roots[i] = std::sqrt(column_size);
    smallest = std::min(smallest, static_cast<double>(r_[i * size + i] * r_[i * size + i]) / column_size);
  }
  double length = std::sqrt(static_cast<double>(dot(x.data(), x.data(), rank)));
  for (int step = 0; step < kInverseIterations && rank > 1; ++step) {
    for (Index i = 0; i < rank; ++i) x[i] *= roots[i] / length;
    solve_transposed(r_.data(), rank, size, x.data());
    solve_upper(r_.data(), rank, size, x.data());
    for (Index i = 0; i < rank; ++i) x[i] *= roots[i];
    length = std::sqrt(static_cast<double>(dot(x.data(), x.data(), rank)));
    smallest = std::isfinite(length) ? std::min(smallest, 1 / length) : 0;
  }
  condition = norm / smallest;
}

template <class T>
void Factor<T>::solve(T* b, Index count) const {
  std::vector<T> permuted(count * rank);
  for (Index t = 0; t < count; ++t) {
    for (Index i = 0; i < rank; ++i) permuted[t * rank + i] = b[t * size + order[i]];
  }
  if constexpr (std::is_same_v<T, double>) {
    cholesky_solve(r_.data(), rank, size, permuted.data(), count, rank);
  } else {
    for (Index t = 0; t < count; ++t) {
      solve_transposed(r_.data(), rank, size, permuted.data() + t * rank);
      solve_upper(r_.data(), rank, size, permuted.data() + t * rank);
    }
  }
  for (Index t = 0; t < count; ++t) {
    for (Index i = 0; i < size; ++i) b[t * size + order[i]] = i < rank ? permuted[t * rank + i] : 0.0;
  }
}

template <class T>
std::vector<T> Factor<T>::inverse_root(Team& team) const {
  // W = R⁻¹, whose row i solves Rᵀ w = e_i.
  std::vector<T> root(size * rank, 0.0);
  constexpr Index kRowsInTask = 32;
  team.run(ceil_div(rank, kRowsInTask), [&](Index task, int) {
    for (Index i = task * kRowsInTask; i < std::min(rank, (task + 1) * kRowsInTask); ++i) {
      T* const row = &root[order[i] * rank];
      row[i] = 1.0;
      solve_transposed(r_.data(), rank, size, row);
    }
  });
  return root;
}

template class Factor<double>;
template class Factor<DoubleDouble>;

}  // namespace fastls
