// A node has some features chosen and c candidates left. It holds [R z], the triangular factor of the
// candidates and y once the chosen features are projected out. Taking or dropping a candidate updates it by
// rotations, so every rss is as accurate as QR's. Features and y have unit norm at the root.
#pragma once

#include <algorithm>
#include <functional>
#include <numeric>
#include <vector>

#include "linear/vectors.hpp"

namespace fastls {

struct Candidate {
  Index feature;
  double noise, gain;  // The square of what cannot be told from zero, and the fall in rss if it is taken.
};

struct SubsetNode {
  std::vector<double> values;
  std::vector<Candidate> candidates;
  Index stride = 0, height = 0;  // Rows from `height` on are zero, whatever they hold.
  double tail = 0;               // What no candidate explains: a lower bound on every rss below this node.

  Index count() const { return static_cast<Index>(candidates.size()); }
  double* row(Index i) { return &values[i * stride]; }

  // Zeroes entry (i + 1, pivot) against (i, pivot), in the columns from `from` on.
  void rotate(Index i, Index pivot, Index from) {
    double* __restrict const upper = row(i);
    double* __restrict const lower = row(i + 1);
    const double length = std::sqrt(upper[pivot] * upper[pivot] + lower[pivot] * lower[pivot]);
    if (length > 1e-150) {
      const double cosine = upper[pivot] / length, sine = lower[pivot] / length;
      for (Index j = from, end = count(); j <= end; ++j) {
        const double a = upper[j], b = lower[j];
        upper[j] = cosine * a + sine * b;
        lower[j] = cosine * b - sine * a;
      }
    }
    lower[pivot] = 0;
  }

  // Removes column j and the first `skipped` rows.
  void cut(Index j, Index skipped) {
    height -= skipped;
    for (Index i = 0; i < height; ++i) {
      const double* const from = row(i + skipped);
      if (skipped) std::copy_n(from, j, row(i));
      std::copy(from + j + 1, from + count() + 1, row(i) + j);
    }
    candidates.erase(candidates.begin() + j);
  }

  void drop(Index j) {
    cut(j, 0);
    for (Index i = j; i + 1 < height; ++i) rotate(i, i, i);
    if (height > count()) tail += std::pow(row(--height)[count()], 2);
  }

  void take(Index j) {
    for (Index i = std::min(j, height - 1); i-- > 0;) rotate(i, j, i);
    const double noise = candidates[j].noise / (row(0)[j] * row(0)[j]);
    for (Index e = 0; e < count(); ++e) candidates[e].noise += row(0)[e] * row(0)[e] * noise;
    cut(j, 1);
  }

  void copy(const SubsetNode& other) {
    values.assign(other.values.begin(), other.values.begin() + other.height * other.stride);
    candidates = other.candidates;
    stride = other.stride;
    height = other.height;
    tail = other.tail;
  }
};

// Lower bounds on the rise in rss from dropping d of a node's candidates, whichever they are. With β = R⁻¹z
// and V = R⁻¹R⁻ᵀ, dropping the set D costs β_Dᵀ (V_DD)⁻¹ β_D, and so one candidate costs β_j² / V_jj.
class DropBounds {
 public:
  // Finds the single costs. Returns false unless the candidates are few enough and clearly independent.
  bool price(SubsetNode& node) {
    const Index c = c_ = node.count();
    if (node.height < c || c > kMost) return false;
    double z[kMost], reciprocals[kMost], doubt = 0;
    for (Index i = 0; i < c; ++i) {
      z[i] = node.row(i)[c];
      reciprocals[i] = 1 / node.row(i)[i];
    }
    // R⁻¹ is kept by columns, so that all its rows advance together.
    double beta[kMost] = {}, variance[kMost] = {};
    for (Index i = 0; i < c; ++i) {
      double* const column = &inverse_[i * c];
      std::fill_n(column, c, 0.0);
      column[i] = reciprocals[i];
      for (Index j = 0; j < i; ++j)
        add_multiple(column, -node.row(j)[i] * reciprocals[i], &inverse_[j * c], j + 1);
      for (Index j = 0; j <= i; ++j) {
        beta[j] += column[j] * z[i];
        variance[j] += column[j] * column[j];
      }
    }
    for (Index j = 0; j < c; ++j) {
      doubt += variance[j] * std::max(100 * node.candidates[j].noise, 1 / kMostVariance);
      probe_[j] = beta[j] / variance[j];
      sorted_[j] = costs_[j] = beta[j] * probe_[j];
    }
    if (!(doubt < 1)) return false;
    std::sort(sorted_, sorted_ + c);
    return true;
  }

  Index cheapest() const { return std::min_element(costs_, costs_ + c_) - costs_; }
  Index dearest() const { return std::max_element(costs_, costs_ + c_) - costs_; }

  // A set costs at least as much as its dearest member.
  double singly(Index d) const { return d > 0 ? sorted_[d - 1] : 0; }

  // Prepares jointly(): with q_j = β_j / V_jj, row j gets the running sums of q_i V_ij q_j over i ≠ j,
  // largest first.
  void pair() {
    for (Index j = 0; j < c_; ++j) {
      double* const row = &overlaps_[j * c_];
      std::fill_n(row, j, 0.0);
      for (Index e = j; e < c_; ++e) add_multiple(row, inverse_[e * c_ + j], &inverse_[e * c_], j);
      for (Index i = 0; i < j; ++i) overlaps_[i * c_ + j - 1] = row[i] *= probe_[i] * probe_[j];
    }
    for (Index j = 0; j < c_; ++j) {
      double* const row = &overlaps_[j * c_];
      std::sort(row, row + c_ - 1, std::greater<>());
      std::partial_sum(row, row + c_ - 1, row);
    }
  }

  // For any t, D costs at least 2t qᵀβ − t² qᵀVq, in which each member has at most its d − 1 largest
  // overlaps.
  double jointly(Index d) const {
    if (d < 2) return singly(d);
    double own = 0, all = 0, shares[kMost];
    for (Index j = 0; j < c_; ++j) {
      shares[j] = costs_[j] + overlaps_[j * c_ + d - 2];
      own += costs_[j] <= sorted_[d - 1] ? costs_[j] : 0;
      all += costs_[j] <= sorted_[d - 1] ? shares[j] : 0;
    }
    const double t = all > own ? own / all : 1;
    for (Index j = 0; j < c_; ++j) shares[j] = t * (2 * costs_[j] - t * shares[j]);
    std::sort(shares, shares + c_);
    return std::accumulate(shares, shares + d, 0.0);
  }

 private:
  // The bounds cost c³/3 a node, and are trusted while V stays below the second figure.
  static constexpr Index kMost = 64;
  static constexpr double kMostVariance = 1e12;

  Index c_ = 0;
  double costs_[kMost], sorted_[kMost], probe_[kMost];
  std::vector<double> inverse_ = std::vector<double>(kMost * kMost), overlaps_ = inverse_;
};

}  // namespace fastls
