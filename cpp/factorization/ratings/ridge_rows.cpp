// With z = (p_other, c) and c = √(λ / penalties.bias), the unknowns w = (q, b / c) solve a plain ridge
// problem: min ‖y − Z·w‖² + λ‖w‖², where y = value − b_other.
#include "factorization/ratings/ridge_rows.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <stdexcept>

#include "factorization/panel_rows.hpp"
#include "factorization/ratings/normals.hpp"
#include "kernels/cholesky.hpp"
#include "kernels/vectors.hpp"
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

  // With A = RᵀR = ZᵀWZ + Λ, the posterior has the mean A⁻¹(ZᵀWy + Λ·prior), and R⁻¹ε has its covariance.
  void sample(const Problem& problem, const RowModel& model, Index row, Random random, RowDraws out) {
    const Index size = k_ + 1;
    sum_products(problem, [&](Index r) {
      return std::sqrt(double{model.own_weights[row]} * model.fixed_weights[problem.others[r]]);
    });
    for (Index f = 0; f < size; ++f) {
      sums_[f * stride_ + f] += model.precisions[f];
      w_[f] += model.precisions[f] * model.means[row * size + f];
    }
    fill_normal(random, dual_.data(), size);
    solve_penalised(size, 0, w_.data());
    solve_upper(sums_.data(), size, stride_, dual_.data());
    float* const draw = out.draws + row * size;
    for (Index f = 0; f < size; ++f) {
      out.means[row * size + f] = static_cast<float>(w_[f]);
      draw[f] = static_cast<float>(w_[f] += dual_[f]);
    }
    double squares = 0;
    for (Index r = 0; r < problem.n; ++r) {
      const double error = target(problem, r) - w_[k_] - product(fixed_.row(problem.others[r]));
      squares += model.fixed_weights[problem.others[r]] * error * error;
    }
    out.squares[row] = squares;
  }

 private:
  // q·p, for the q in w.
  double product(const float* p) const {
    using simd::Doubles;
    Doubles lanes = 0.0;
    Index f = 0;
    for (; f + Doubles::kLanes <= k_; f += Doubles::kLanes) {
      lanes = madd(Doubles::load(&w_[f]), simd::load_as_doubles<float>(p + f), lanes);
    }
    double total = sum(lanes);
    for (; f < k_; ++f) total += w_[f] * p[f];
    return total;
  }

  double target(const Problem& problem, Index r) const {
    return double{problem.values[r]} - fixed_.biases[problem.others[r]];
  }

  // ZᵀZ and, in w, Zᵀy, once rating r is multiplied by scale(r). y is the panel's last column.
  template <class Scale>
  void sum_products(const Problem& problem, Scale scale) {
    std::fill(sums_.begin(), sums_.end(), 0.0);
    for (Index first = 0; first < problem.n; first += kPanelRows) {
      team_.poll();
      const Index rows = std::min(kPanelRows, problem.n - first);
      for (Index r = 0; r < rows; ++r) {
        const double by = scale(first + r);
        copy_row(fixed_.row(problem.others[first + r]), k_, panel_, r, by);
        *panel_.at(r, k_) = by * problem.c;
        *panel_.at(r, k_ + 1) = by * target(problem, first + r);
      }
      add_products(panel_, rows, {0, panel_.strips()}, {0, panel_.strips()}, sums_.data(), stride_);
    }
    for (Index f = 0; f <= k_; ++f) w_[f] = sums_[f * stride_ + k_ + 1];
  }

  // (ZᵀZ + λI)·w = Zᵀy.
  void solve_primal(const Problem& problem) {
    sum_products(problem, [](Index) { return 1.0; });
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

// Calls visit(solver, j, problem) on each list, with λ = 0 and c = 1.
template <class Visit>
void for_each_list(const Lists& lists, Side fixed, Visit visit) {
  const double size = static_cast<double>(fixed.width + 2);
  const double n_ratings = static_cast<double>(lists.n_entries());
  Team team(lists.count <= kTaskLists ? 0 : n_ratings * (20 + 0.05 * size * size));
  require_memory(16 * size * size * team.size(), "solving for this many factors");

  std::vector<std::optional<RowSolver>> solvers(team.size());
  team.run(ceil_div(lists.count, kTaskLists), [&](Index task, int worker) {
    if (!solvers[worker]) solvers[worker].emplace(fixed, team);
    for (Index j = task * kTaskLists; j < std::min((task + 1) * kTaskLists, lists.count); ++j) {
      const Index first = lists.starts[j];
      visit(*solvers[worker], j,
            Problem{lists.columns + first, lists.values + first, lists.ends[j] - first, 0, 1});
    }
  });
}

}  // namespace

void ridge_rows(const Lists& lists, Side fixed, Penalties penalties, MutableSide out) {
  for_each_list(lists, fixed, [&](RowSolver& solver, Index j, Problem problem) {
    problem.lambda = std::max(penalties.alpha * static_cast<double>(problem.n), penalties.least);
    problem.c = std::sqrt(problem.lambda / penalties.bias);
    const auto& w = solver.solve(problem);
    for (Index f = 0; f < out.width; ++f) out.row(j)[f] = static_cast<float>(w[f]);
    out.biases[j] = static_cast<float>(w[out.width] * problem.c);
  });
}

void sample_rows(const Lists& lists, Side fixed, const RowModel& model, std::uint64_t seed, RowDraws out) {
  for_each_list(lists, fixed, [&](RowSolver& solver, Index j, Problem problem) {
    solver.sample(problem, model, j, Random(seed, j), out);
  });
}

}  // namespace fastls::factorization
