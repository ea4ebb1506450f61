// With z = (p_other, c) and c = √(λ / penalties.bias), the unknowns w = (q, b / c) solve a plain ridge
// problem: min ‖y − Z·w‖² + λ‖w‖², where y = value − b_other.
#include "factorization/ridge_rows.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <stdexcept>

#include "factorization/panel_rows.hpp"
#include "kernels/cholesky.hpp"
#include "runtime/memory.hpp"
#include "runtime/team.hpp"

namespace fastls::factorization {
namespace {

// Ratings in a panel, which stays in the second-level cache up to several hundred factors.
constexpr Index kPanelRows = 96;
// Lists in a task: enough to hide its start, and few enough to balance the threads.
constexpr Index kTaskLists = 8;

struct Problem {
  const Code* others;
  const float* values;
  Index n;
  double lambda, c;
};

class RowSolver {
 public:
  RowSolver(Side fixed, Team& team)
      : fixed_(fixed),
        k_(fixed.width),
        team_(team),
        panel_(k_ + 2, std::max(kPanelRows, k_ + 1)),
        stride_(panel_.width()),
        sums_(stride_ * stride_),
        w_(k_ + 1),
        dual_(k_ + 1) {}

  // Returns w. The smaller of the two equivalent systems is solved.
  const std::vector<double>& solve(const Problem& problem) {
    problem.n <= k_ ? solve_dual(problem) : solve_primal(problem);
    return w_;
  }

 private:
  double target(const Problem& problem, Index r) const {
    return double{problem.values[r]} - fixed_.biases[problem.others[r]];
  }

  // (ZᵀZ + λI)·w = Zᵀy, with y as the panel's last column.
  void solve_primal(const Problem& problem) {
    std::fill(sums_.begin(), sums_.end(), 0.0);
    for (Index first = 0; first < problem.n; first += kPanelRows) {
      team_.poll();
      const Index rows = std::min(kPanelRows, problem.n - first);
      for (Index r = 0; r < rows; ++r) {
        copy_row(fixed_.row(problem.others[first + r]), k_, panel_, r);
        *panel_.at(r, k_) = problem.c;
        *panel_.at(r, k_ + 1) = target(problem, first + r);
      }
      add_products(panel_, rows, {0, panel_.strips()}, {0, panel_.strips()}, sums_.data(), stride_);
    }
    for (Index f = 0; f <= k_; ++f) w_[f] = sums_[f * stride_ + k_ + 1];
    solve_penalised(k_ + 1, problem.lambda, w_.data());
  }

  // (Z·Zᵀ + λI)·a = y and w = Zᵀa, with Zᵀ in the panel.
  void solve_dual(const Problem& problem) {
    team_.poll();
    for (Index r = 0; r < problem.n; ++r) {
      const float* const p = fixed_.row(problem.others[r]);
      double* const column = panel_.at(0, r);
      for (Index f = 0; f < k_; ++f) column[f * kStrip] = p[f];
      column[k_ * kStrip] = problem.c;
      dual_[r] = target(problem, r);
    }
    const Strips strips{0, ceil_div(problem.n, kStrip)};
    std::fill_n(sums_.begin(), strips.end * kStrip * stride_, 0.0);
    add_products(panel_, k_ + 1, strips, strips, sums_.data(), stride_);
    solve_penalised(problem.n, problem.lambda, dual_.data());
    std::fill(w_.begin(), w_.end(), 0.0);
    for (Index r = 0; r < problem.n; ++r) {
      const float* const p = fixed_.row(problem.others[r]);
      const double a = dual_[r];
      for (Index f = 0; f < k_; ++f) w_[f] += a * p[f];
      w_[k_] += a * problem.c;
    }
  }

  void solve_penalised(Index n, double lambda, double* b) {
    for (Index i = 0; i < n; ++i) sums_[i * stride_ + i] += lambda;
    if (!cholesky(sums_.data(), n, stride_)) throw std::invalid_argument("the model's factors are damaged");
    cholesky_solve(sums_.data(), n, stride_, b);
  }

  Side fixed_;
  Index k_;
  Team& team_;
  Panel panel_;
  Index stride_;
  Buffer<double> sums_;
  std::vector<double> w_, dual_;
};

}  // namespace

void ridge_rows(const RatingLists& lists, Side fixed, Penalties penalties, MutableSide out) {
  const double size = static_cast<double>(fixed.width + 2);
  const double n_ratings = static_cast<double>(lists.n_entries());
  Team team(lists.count <= kTaskLists ? 0 : n_ratings * (20 + 0.05 * size * size));
  require_memory(16 * size * size * team.size(), "solving for this many factors");

  std::vector<std::optional<RowSolver>> solvers(team.size());
  team.run(ceil_div(lists.count, kTaskLists), [&](Index task, int worker) {
    if (!solvers[worker]) solvers[worker].emplace(fixed, team);
    for (Index j = task * kTaskLists; j < std::min((task + 1) * kTaskLists, lists.count); ++j) {
      const Index first = lists.starts[j], n = lists.ends[j] - first;
      const double lambda = std::max(penalties.alpha * static_cast<double>(n), penalties.least);
      const double c = std::sqrt(lambda / penalties.bias);
      const auto& w = solvers[worker]->solve({lists.others + first, lists.values + first, n, lambda, c});
      for (Index f = 0; f < out.width; ++f) out.row(j)[f] = static_cast<float>(w[f]);
      out.biases[j] = static_cast<float>(w[out.width] * c);
    }
  });
}

}  // namespace fastls::factorization
