#include "linear/solve/factor.hpp"

#include <numeric>

#include "kernels/cholesky.hpp"
#include "kernels/vectors.hpp"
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

// A pivot below this share of its column may be nothing but the errors of those that cancel it.
constexpr double kSuspectPivot = 1e-10;
// The rows of the matrix, or of its inverse, that one task takes.
constexpr Index kRowsInTask = 64;

}  // namespace

template <class T>
Factor<T>::Factor(const Normal& normal, Team& team)
    : size(normal.moments.features), rank(size), order(size), noise(size), stride_(round_up(size, kStrip)) {
  constexpr bool kFloat64 = std::is_same_v<T, double>;
  // Rows a power of two apart would fall on the same cache sets.
  stride_ += stride_ % 128 == 0 ? kStrip : 0;
  r_.resize(round_up(size, kStrip) * stride_);
  for (Index j = 0; j < size; ++j) {
    const Normal::Feature& feature = normal.features[j];
    noise[j] = feature.rounding + (kFloat64 ? kFloat64Floor : kExactFloor) * feature.size;
  }
  const double norm = load(normal, team);
  if constexpr (kFloat64) {
    if (factor_in_order(normal, norm, team)) return;
    load(normal, team);
  }
  pivot(Buffer<T>(r_), team);
  estimate_condition(normal, norm);
}

// Starts anew from G + P. Returns its largest absolute row sum, with each column scaled by its size: a bound
// on the largest eigenvalue.
template <class T>
double Factor<T>::load(const Normal& normal, Team& team) {
  rank = size;
  std::iota(order.begin(), order.end(), 0);
  std::vector<double> inverse(size), sums(2 * size);
  for (Index j = 0; j < size; ++j)
    inverse[j] = normal.features[j].size > 0 ? 1 / std::sqrt(normal.features[j].size) : 0;
  // A part is the sums so far, and then room for one row.
  const auto add_rows = [&](Index first, Index end, double* part) {
    normal.fill(r_.data(), stride_, first, end);
    double* const row = part + size;
    for (Index i = first; i < end; ++i) {
      for (Index j = i; j < size; ++j) row[j] = std::abs(static_cast<double>(r_[i * stride_ + j]));
      part[i] += dot(row + i, &inverse[i], size - i);
      add_multiple(part + i + 1, inverse[i], row + i + 1, size - i - 1);
    }
  };
  if (size <= kRowsInTask) {
    add_rows(0, size, sums.data());
  } else {
    std::vector<std::vector<double>> parts(team.size());
    team.reduce(
        ceil_div(size, kRowsInTask),
        [&](Index task, int id) {
          parts[id].assign(2 * size, 0);
          add_rows(task * kRowsInTask, std::min(size, (task + 1) * kRowsInTask), parts[id].data());
        },
        [&](Index, int id) { add_multiple(sums.data(), 1.0, parts[id].data(), size); });
  }
  double norm = 1;
  for (Index j = 0; j < size; ++j) norm = std::max(norm, sums[j] * inverse[j]);
  return norm;
}

// Moves these columns behind the basis. Each keeps its entries in the rows of the basis columns before it.
template <class T>
void Factor<T>::set_aside(const std::vector<Index>& columns) {
  if (columns.empty()) return;
  rank = size - static_cast<Index>(columns.size());
  std::stable_partition(order.begin(), order.end(),
                        [&](Index j) { return !std::binary_search(columns.begin(), columns.end(), j); });
  std::vector<T> row(size);
  for (Index i = 0; i < rank; ++i) {
    const T* const from = &r_[order[i] * stride_];
    for (Index j = i; j < size; ++j) row[j] = order[j] >= order[i] ? from[order[j]] : 0.0;
    std::copy(row.begin() + i, row.end(), &r_[i * stride_ + i]);
  }
}

// The quick way, which needs no pivoting. Returns false unless it leaves the basis clearly independent.
template <class T>
bool Factor<T>::factor_in_order(const Normal& normal, double norm, Team& team) {
  std::vector<double> least(size), pivots;
  for (Index j = 0; j < size; ++j) least[j] = std::max(noise[j], kSuspectPivot * normal.features[j].size);
  for (int attempt = 0; attempt < 2; ++attempt) {
    if (attempt > 0) load(normal, team);
    std::vector<Index> aside;
    if constexpr (std::is_same_v<T, double>)
      aside = blocked_cholesky(r_.data(), size, stride_, least.data(), team);
    pivots.clear();
    for (const Index j : aside) pivots.push_back(static_cast<double>(r_[j * stride_ + j]));
    set_aside(aside);
    bool absent = true;
    for (Index place = rank; place < size; ++place) {
      if (within_noise(rank, place, pivots[place - rank])) continue;
      team.poll();
      absent = false;
      least[order[place]] = noise[order[place]];
    }
    if (!absent) continue;
    estimate_condition(normal, norm);
    return std::all_of(order.begin(), order.begin() + rank,
                       [&](Index j) { return smallest * normal.features[j].size > kMargin * noise[j]; });
  }
  return false;
}

// Whether the column at this place, whose part outside the first k has the squared norm `remainder`, lies
// within the noise of the columns that would cancel it.
template <class T>
bool Factor<T>::within_noise(Index k, Index place, double remainder) const {
  double total = noise[order[place]];
  if (!(remainder > total)) return true;
  if (k == place && remainder > kClearlyPresent * static_cast<double>(k) * total) return false;
  std::vector<T> coef(k);
  for (Index i = 0; i < k; ++i) coef[i] = r_[i * stride_ + place];
  solve_upper(r_.data(), k, stride_, coef.data());
  for (Index i = 0; i < k; ++i) total += static_cast<double>(coef[i] * coef[i]) * noise[order[i]];
  return remainder <= total;
}

// Takes next the column that stands highest above its noise, so the choice ignores units.
template <class T>
void Factor<T>::pivot(const Buffer<T>& a, Team& team) {
  using std::sqrt;
  std::vector<T> remainder(size);
  for (Index j = 0; j < size; ++j) remainder[j] = a[j * stride_ + j];
  const auto height = [&](Index place) {
    return noise[order[place]] > 0 ? static_cast<double>(remainder[place]) / noise[order[place]] : 0;
  };
  const auto exchange = [&](Index rows, Index one, Index other) {
    std::swap(order[one], order[other]);
    std::swap(remainder[one], remainder[other]);
    for (Index i = 0; i < rows; ++i) std::swap(r_[i * stride_ + one], r_[i * stride_ + other]);
  };

  for (Index k = 0; k < rank;) {
    if (k >= kPolledBasis) team.poll();
    Index best = k;
    for (Index j = k + 1; j < rank; ++j) best = height(j) > height(best) ? j : best;
    exchange(k, k, best);
    if (within_noise(k, k, static_cast<double>(remainder[k]))) {
      exchange(k, k, --rank);
      continue;
    }
    // R[k][j] = (A[k][j] − Σ_{i<k} R[i][k] · R[i][j]) / R[k][k]
    T* const row = &r_[k * stride_];
    for (Index j = k + 1; j < rank; ++j) {
      row[j] = a[std::min(order[k], order[j]) * stride_ + std::max(order[k], order[j])];
    }
    for (Index i = 0; i < k; ++i) {
      const T* const above = &r_[i * stride_];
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
    smallest =
        std::min(smallest, static_cast<double>(r_[i * stride_ + i] * r_[i * stride_ + i]) / column_size);
  }
  double length = std::sqrt(static_cast<double>(dot(x.data(), x.data(), rank)));
  for (int step = 0; step < kInverseIterations && rank > 1; ++step) {
    for (Index i = 0; i < rank; ++i) x[i] *= roots[i] / length;
    solve_transposed(r_.data(), rank, stride_, x.data());
    solve_upper(r_.data(), rank, stride_, x.data());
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
    cholesky_solve(r_.data(), rank, stride_, permuted.data(), count, rank);
  } else {
    for (Index t = 0; t < count; ++t) {
      solve_transposed(r_.data(), rank, stride_, permuted.data() + t * rank);
      solve_upper(r_.data(), rank, stride_, permuted.data() + t * rank);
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
  team.run(ceil_div(rank, kRowsInTask), [&](Index task, int) {
    const Index first = task * kRowsInTask, count = std::min(kRowsInTask, rank - first), n = rank - first;
    const T* const corner = &r_[first * stride_ + first];
    std::vector<T> rows(count * n, 0.0);
    for (Index i = 0; i < count; ++i) rows[i * n + i] = 1.0;
    if constexpr (std::is_same_v<T, double>) {
      solve_transposed(corner, n, stride_, rows.data(), count, n);
    } else {
      for (Index i = 0; i < count; ++i) team.poll(), solve_transposed(corner, n, stride_, &rows[i * n]);
    }
    for (Index i = 0; i < count; ++i) std::copy_n(&rows[i * n], n, &root[order[first + i] * rank + first]);
  });
  return root;
}

template class Factor<double>;
template class Factor<DoubleDouble>;

}  // namespace fastls
