#include "kernels/sparse/cholesky.hpp"

#include <Eigen/SparseCholesky>
#include <limits>

#include "kernels/vectors.hpp"
#include "runtime/memory.hpp"

namespace fastls {

using SparseMatrix = Eigen::SparseMatrix<double>;

struct SparseCholesky::Parts {
  std::vector<int> places;  // Where the ordering puts each row.
  SparseMatrix upper;       // The ordered matrix, with its whole diagonal.
  Eigen::SimplicialLLT<SparseMatrix, Eigen::Upper, Eigen::NaturalOrdering<int>> factor;
};

SparseCholesky::SparseCholesky(Index n, const Index* starts, const std::int32_t* columns,
                               const double* values, double most_operations, Team& team)
    : parts_(std::make_unique<Parts>()) {
  // Eigen's indices have 32 bits, and its ordering needs room for three times the triangle.
  constexpr double kMostEntries = std::numeric_limits<int>::max() / 4;
  const auto give_up = [this] { entries_ = operations_ = std::numeric_limits<double>::infinity(); };
  if (static_cast<double>(starts[n] + n) > kMostEntries) {
    give_up();
    return;
  }
  require_memory(100.0 * static_cast<double>(starts[n] + n), "ordering a sparse matrix");
  std::vector<int>& places = parts_->places;
  SparseMatrix& upper = parts_->upper;
  const auto arrange = [&] {
    std::vector<Eigen::Triplet<double>> cells;
    for (Index i = 0; i < n; ++i) {
      cells.emplace_back(places[i], places[i], 0.0);
      for (Index e = starts[i]; e < starts[i + 1]; ++e) {
        const int a = places[i], b = places[columns[e]];
        if (columns[e] <= i) cells.emplace_back(std::min(a, b), std::max(a, b), values[e]);
      }
    }
    upper.resize(n, n);
    upper.setFromTriplets(cells.begin(), cells.end());
    team.poll();
  };
  places.resize(n);
  std::iota(places.begin(), places.end(), 0);
  arrange();
  Eigen::AMDOrdering<int>::PermutationType order;
  Eigen::AMDOrdering<int>()(upper.selfadjointView<Eigen::Upper>(), order);
  for (int place = 0; place < n; ++place) places[order.indices()[place]] = place;
  arrange();

  // Row k of the factor has the nodes on the paths from its entries up the elimination tree (Liu, 1986).
  std::vector<int> parents(n, -1), visited(n, -1), counts(n);
  for (int k = 0; k < n; ++k) {
    if (k % 256 == 0) team.poll();
    visited[k] = k;
    ++entries_;
    for (SparseMatrix::InnerIterator entry(upper, k); entry; ++entry) {
      for (int i = entry.index(); visited[i] != k; i = parents[i]) {
        if (parents[i] < 0) parents[i] = k;
        visited[i] = k;
        operations_ += ++counts[i];
        ++entries_;
      }
    }
    if (operations_ > most_operations || entries_ > kMostEntries) {
      give_up();
      return;
    }
  }
}

SparseCholesky::~SparseCholesky() = default;

bool SparseCholesky::factor(const double* shift) {
  require_memory(12 * (entries_ + 3.0 * static_cast<double>(parts_->upper.nonZeros())), "a sparse factor");
  SparseMatrix shifted = parts_->upper;
  for (Index i = 0; shift && i < shifted.cols(); ++i) {
    // A column's entries are sorted, so the diagonal is its last.
    shifted.valuePtr()[shifted.outerIndexPtr()[parts_->places[i] + 1] - 1] += shift[i];
  }
  return parts_->factor.compute(shifted).info() == Eigen::Success;
}

void SparseCholesky::solve(double* sides, Index width) const {
  const SparseMatrix& lower = parts_->factor.matrixL().nestedExpression();
  const int *const starts = lower.outerIndexPtr(), *const rows = lower.innerIndexPtr();
  const double* const values = lower.valuePtr();
  const Index n = lower.cols();
  std::vector<double> x(n * width);
  for (Index i = 0; i < n; ++i) std::copy_n(sides + i * width, width, &x[parts_->places[i] * width]);
  // Each column of the factor starts with its diagonal.
  for (Index j = 0; j < n; ++j) {
    for (Index t = 0; t < width; ++t) x[j * width + t] /= values[starts[j]];
    for (int e = starts[j] + 1; e < starts[j + 1]; ++e)
      add_multiple(&x[rows[e] * width], -values[e], &x[j * width], width);
  }
  for (Index j = n - 1; j >= 0; --j) {
    for (int e = starts[j] + 1; e < starts[j + 1]; ++e)
      add_multiple(&x[j * width], -values[e], &x[rows[e] * width], width);
    for (Index t = 0; t < width; ++t) x[j * width + t] /= values[starts[j]];
  }
  for (Index i = 0; i < n; ++i) std::copy_n(&x[parts_->places[i] * width], width, sides + i * width);
}

}  // namespace fastls
