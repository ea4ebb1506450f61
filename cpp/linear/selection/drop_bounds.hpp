// Lower bounds on the rise in rss from dropping d of a node's candidates, whichever they are. With β = R⁻¹z
// and V = R⁻¹R⁻ᵀ, dropping the set D costs β_Dᵀ (V_DD)⁻¹ β_D, and so one candidate costs β_j² / V_jj.
//
// A search spends most of its time here, so every loop runs over whole vectors of candidates and none
// branches on the data.
#pragma once

#include <cstdint>
#include <limits>
#include <utility>

#include "linear/selection/subset_node.hpp"
#include "runtime/buffer.hpp"

namespace fastls {

class DropBounds {
 public:
  // Finds the single costs. Returns false unless the candidates are few enough and clearly independent.
  bool price(SubsetNode& node) {
    const Index c = c_ = node.count();
    if (node.height < c || c > kMost) return false;
    width_ = round_up(c, kLanes);
    double z[kMost], reciprocals[kMost], beta[kMost], variance[kMost];
    for (Index i = 0; i < c; ++i) {
      z[i] = node.row(i)[c];
      reciprocals[i] = 1 / node.row(i)[i];
    }
    // R⁻¹ is kept by columns, so that a vector of its rows advances together.
    const double* const r = node.row(0);
    for (Index first = 0, stride = node.stride, width = width_; first < c; first += kLanes) {
      double* const rows = &inverse_[first];
      Doubles betas = 0.0, variances = 0.0;
      for (Index i = first; i < c; ++i) {
        Doubles total = only_lane(i - first) & -1.0;
        for (Index j = first; j < i; ++j)
          total = madd(r[j * stride + i], Doubles::load(rows + j * width), total);
        total *= -reciprocals[i];
        total.store(rows + i * width);
        betas = madd(total, z[i], betas);
        variances = madd(total, total, variances);
      }
      betas.store(beta + first);
      variances.store(variance + first);
    }
    double doubt = 0;
    for (Index j = 0; j < c; ++j) {
      doubt += variance[j] * std::max(100 * node.candidates[j].noise, 1 / kMostVariance);
      probe_[j] = beta[j] / variance[j];
      sorted_[j] = costs_[j] = beta[j] * probe_[j];
    }
    if (!(doubt < 1)) return false;
    for (Index j = c; j < width_; ++j) probe_[j] = costs_[j] = 0;
    for (const auto& [low, high] : network(c)) {
      const double a = sorted_[low], b = sorted_[high];
      sorted_[low] = a < b ? a : b;
      sorted_[high] = b < a ? a : b;
    }
    return true;
  }

  Index cheapest() const { return std::find(costs_, costs_ + c_, sorted_[0]) - costs_; }
  Index dearest() const { return std::find(costs_, costs_ + c_, sorted_[c_ - 1]) - costs_; }

  // A set costs at least as much as its dearest member.
  double singly(Index d) const { return d > 0 ? sorted_[d - 1] : 0; }

  // Prepares jointly(): with q_j = β_j / V_jj, entry (k, j) becomes the sum of the k + 1 largest
  // q_i V_ij q_j over i ≠ j.
  void pair() {
    const Index c = c_, width = width_;
    const double* const inverse = inverse_.data();
    for (Index first = 0; first < c; first += kLanes) {
      Doubles overlaps[kMost];
      const Doubles probes = Doubles::load(probe_ + first);
      for (Index i = 0; i < c; ++i) {
        Doubles total = 0.0;
        for (Index e = std::max(i, first); e < c; ++e) {
          total = madd(inverse[e * width + i], Doubles::load(inverse + e * width + first), total);
        }
        overlaps[i] = total * probe_[i] * probes;
      }
      // A candidate's overlap with itself sorts last, and is left out.
      for (Index i = first; i < std::min(first + kLanes, c); ++i) {
        overlaps[i] = select(only_lane(i - first), -std::numeric_limits<double>::infinity(), overlaps[i]);
      }
      for (const auto& [low, high] : network(c)) {
        Doubles &upper = overlaps[low], &lower = overlaps[high];
        const Doubles a = upper, b = lower;
        upper = max(a, b);
        lower = min(a, b);
      }
      Doubles total = 0.0;
      for (Index k = 0; k + 1 < c; ++k) (total += overlaps[k]).store(&overlaps_[k * width + first]);
    }
  }

  // For any t, D costs at least 2t qᵀβ − t² qᵀVq, in which each member has at most its d − 1 largest
  // overlaps.
  double jointly(Index d) const {
    if (d < 2) return singly(d);
    const double* const overlaps = &overlaps_[(d - 2) * width_];
    Doubles owns = 0.0, others = 0.0;
    for (Index j = 0; j < c_; j += kLanes) {
      const Doubles costs = Doubles::load(costs_ + j), dear = less(sorted_[d - 1], costs);
      owns += select(dear, 0.0, costs);
      others += select(dear, 0.0, Doubles::load(overlaps + j));
    }
    const double own = sum(owns), t = own / (own + std::max(sum(others), std::numeric_limits<double>::min()));
    double shares[kMost];
    for (Index j = 0; j < c_; j += kLanes) {
      (t * ((2 - t) * Doubles::load(costs_ + j) - t * Doubles::load(overlaps + j))).store(shares + j);
    }
    // For any bar, the d least shares add up to no less than those below it, with the bar for each that is
    // missing or too many. When the bar is the d-th least, they add up to just that.
    Doubles best = 0.0;
    for (Index first = 0; first < c_; first += kLanes) {
      const Doubles bars = Doubles::load(shares + first);
      Doubles total = 0.0, missing = static_cast<double>(d);
      for (Index j = 0; j < c_; ++j) {
        const Doubles below = less(shares[j], bars);
        total += below & shares[j];
        missing -= below & 1.0;
      }
      best = max(best, madd(missing, bars, total));
    }
    return largest(best);
  }

 private:
  using Doubles = simd::Doubles;
  using Network = std::vector<std::pair<std::uint8_t, std::uint8_t>>;

  static constexpr Index kLanes = Doubles::kLanes;
  // The bounds cost c³/3 a node, and are trusted while V stays below the second figure.
  static constexpr Index kMost = 64;
  static constexpr double kMostVariance = 1e12;

  // A mask, which is empty if there is no such lane.
  static Doubles only_lane(Index lane) {
    return less(abs(simd::lane_numbers() - static_cast<double>(lane)), 0.5);
  }

  // The pairs of places to put in order, one after another, to sort n values: Batcher's odd-even merge.
  const Network& network(Index n) {
    Network& pairs = networks_[n];
    if (!pairs.empty()) return pairs;
    for (Index run = 1; run < n; run *= 2) {
      for (Index gap = run; gap > 0; gap /= 2) {
        for (Index i = gap % run; i + gap < n; ++i) {
          const bool first_of_pair = (i - gap % run) / gap % 2 == 0;
          if (first_of_pair && i / (2 * run) == (i + gap) / (2 * run)) {
            pairs.emplace_back(static_cast<std::uint8_t>(i), static_cast<std::uint8_t>(i + gap));
          }
        }
      }
    }
    return pairs;
  }

  Index c_ = 0, width_ = 0;
  double costs_[kMost], sorted_[kMost], probe_[kMost];
  Buffer<double> inverse_ = Buffer<double>(kMost * kMost), overlaps_ = inverse_;
  Network networks_[kMost + 1];
};

}  // namespace fastls
