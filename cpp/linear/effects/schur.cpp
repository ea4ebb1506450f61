#include "linear/effects/schur.hpp"

#include "kernels/vectors.hpp"

namespace fastls::effects {
namespace {

using simd::Doubles;

// Forming the matrices costs about as much as this many steps over the rows. They are formed sooner if the
// squared residual falls by less than the last figure between two early steps, for it would then take twice
// that.
constexpr Index kStepsBeforeForming = 48, kEarlyStep = 8, kLaterStep = 12;
constexpr double kSlowFall = 0.1;
// S is formed if that takes at most so many products for each entry of D, and it has no more entries than a
// pass over the rows reads.
constexpr double kProductsForEntry = 24;
// Ordering a matrix costs about as much as this many steps. One step takes about as long as this many of a
// factor's operations for each entry that it reads, or row that it updates.
constexpr Index kStepsBeforeOrdering = 200;
constexpr double kOperationsForEntry = 2, kOperationsForRow = 16;
// A factor of this size takes some seconds.
constexpr double kMostOperations = 1e10;
constexpr Index kMostSteps = 20000;
// The diagonal that covers the rounding in S, as a share of that of A. Sums over slopes cancel less exactly.
constexpr double kShift = 0x1p-48, kShiftWithSlopes = 0x1p-40, kShiftGrowth = 16;
// A level that keeps less than this share of its squares is spanned by the eliminated factor.
constexpr double kSpanned = 1e-11;
// A factor gains several digits a step, unless the weights are too uneven for it.
constexpr int kMostRefinements = 8;
// How far a preconditioner reduces the squared residual.
constexpr double kRough = 1e-12;

}  // namespace

Schur::Schur(const std::vector<Term>& terms, SortedRows* rows)
    : terms_(terms), rows_(rows), size_(terms[0].first) {
  const bool slopes =
      std::any_of(terms.begin(), terms.end(), [](const Term& term) { return !term.values.empty(); });
  for (const Term& term : terms) {
    if (term.factor != terms[0].factor)
      squares_.insert(squares_.end(), term.squares.begin(), term.squares.end());
  }
  diagonal_ = squares_;
  for (const double whole : squares_)
    shift_.push_back(whole > 0 ? whole * (slopes ? kShiftWithSlopes : kShift) : 1);
}

void Schur::form_matrices(Team& team) {
  formed_ = true;
  const Sparse shared = rows_->shared(team);
  matrix_ = rows_->others(team);
  double products = 0;
  for (Index g = 0; g < shared.rows(); ++g)
    products += square(static_cast<double>(shared.starts[g + 1] - shared.starts[g]));
  for (Index e = 0; e < shared.entries(); ++e) diagonal_[shared.columns[e]] -= square(shared.values[e]);
  if (products <= kProductsForEntry * static_cast<double>(rows_->entries())) {
    const Sparse back = transposed(shared), upper = transposed(matrix_);
    const auto fill = [&](Index a, RowSum& sum) {
      sum.add(matrix_, a, 1);
      // The diagonal starts its row of `upper`.
      sum.add(
          upper.starts[a] + 1, upper.starts[a + 1], [&](Index e) { return upper.columns[e]; },
          [&](Index e) { return upper.values[e]; });
      for (Index e = back.starts[a]; e < back.starts[a + 1]; ++e)
        sum.add(shared, back.columns[e], -back.values[e]);
    };
    if (std::optional<Sparse> whole = build(size_, size_, size_ + 2 * rows_->entries(), fill, team)) {
      matrix_ = std::move(*whole), whole_ = true;
      return;
    }
  }
  for (Index g = 0; g < shared.rows(); ++g) {
    const Index first = shared.starts[g], end = shared.starts[g + 1];
    matrix_.columns.insert(matrix_.columns.end(), shared.columns.begin() + first,
                           shared.columns.begin() + end);
    matrix_.values.insert(matrix_.values.end(), shared.values.begin() + first, shared.values.begin() + end);
    matrix_.columns.push_back(static_cast<std::int32_t>(size_ + g)), matrix_.values.push_back(1);
    matrix_.starts.push_back(static_cast<Index>(matrix_.values.size()));
  }
  shift_.resize(matrix_.rows());
}

void Schur::choose_diagonal(bool shifted) {
  inverse_diagonal_.resize(size_);
  for (Index a = 0; a < size_; ++a) {
    const double own = std::max(diagonal_[a], 0.0);
    inverse_diagonal_[a] = shifted ? 1 / (own + shift_[a]) : own > kSpanned * squares_[a] ? 1 / own : 0;
  }
}

void Schur::apply(const double* block, double* out, Team& team) {
  whole_ ? multiply(matrix_, block, out, false, team)
         : rows_->eliminate(block, nullptr, out, nullptr, width_, team);
}

Lanes Schur::scaled_squares(const double* block) const {
  Lanes sums{};
  for (Index a = 0; a < size_; ++a) {
    for (Index j = 0; j < kBlock; ++j)
      sums[j] += block[a * kBlock + j] * inverse_diagonal_[a] * block[a * kBlock + j];
  }
  return sums;
}

// Decides by the steps taken so far, so that at most about half of the time is wasted either way.
bool Schur::factor_if_cheaper(Team& team) {
  if (steps_ < kStepsBeforeOrdering) return false;
  if (!factor_) {
    factor_.emplace(matrix_.rows(), matrix_.starts.data(), matrix_.columns.data(), matrix_.values.data(),
                    kMostOperations, team);
  }
  const Index entries = whole_ ? matrix_.entries() : 2 * rows_->entries();
  const double step =
      kOperationsForEntry * static_cast<double>(entries) + kOperationsForRow * static_cast<double>(size_);
  const double spent = steps_ >= kMostSteps ? kMostOperations : step * static_cast<double>(steps_);
  if (!(factor_->operations() <= spent)) return false;
  // Rounding may have left S slightly indefinite.
  while (!factor_->factor(shift_.data())) {
    team.poll();
    for (double& each : shift_) {
      if (!std::isfinite(each *= kShiftGrowth)) throw NotFinite();
    }
  }
  return factored_ = true;
}

void Schur::add_factored(const double* residual, double* solution) const {
  Block step(shift_.size() * kBlock);
  std::copy_n(residual, size_ * kBlock, step.begin());
  factor_->solve(step.data(), kBlock);
  add_multiple(solution, 1.0, step.data(), size_ * kBlock);
}

// Conjugate gradients, which add to the solution and keep its residual. Each lane has its own steps, and
// stops by itself. All stop if it is time to form the matrices, or once there is a factor.
Schur::Stop Schur::iterate(double* residual, double* solution, const Lanes& enough, bool shifted,
                           Team& team) {
  Block direction(size_ * kBlock), image(size_ * kBlock);
  // The sums of visit(cell, level, its lanes' factors) over the vectors of cells.
  const auto for_cells = [size = size_, width = width_](const Lanes& factors, auto visit) {
    Lanes sums{};
    for (Index j = 0; j < width; j += Doubles::kLanes) {
      const Doubles own = Doubles::load(&factors[j]);
      Doubles sum = 0.0;
      for (Index a = 0; a < size; ++a) sum += visit(a * kBlock + j, a, own);
      sum.store(&sums[j]);
    }
    return sums;
  };
  double *const r = residual, *const x = solution, *const d = direction.data(), *const q = image.data();
  const double *const inverses = inverse_diagonal_.data(), *const shifts = shifted ? shift_.data() : nullptr;
  Lanes size = scaled_squares(r), carry{}, early{};
  for (Index step = 0;; ++step) {
    Lanes moving{};
    bool slow = steps_ >= kStepsBeforeForming;
    for (Index j = 0; j < kBlock; ++j) {
      moving[j] = !(size[j] <= enough[j]);
      slow |= step == kLaterStep && moving[j] > 0 && size[j] > kSlowFall * early[j];
    }
    if (step == kEarlyStep) early = size;
    if (moving == Lanes{}) return Stop::converged;
    if (slow && !formed_) return Stop::slow;
    ++steps_;
    if (factor_if_cheaper(team) || step == kMostSteps) return Stop::failed;
    for_cells(carry, [=](Index e, Index a, Doubles carried) {
      madd(carried, Doubles::load(d + e), Doubles::load(r + e) * inverses[a]).store(d + e);
      return Doubles(0.0);
    });
    apply(d, q, team);
    Lanes length = for_cells(moving, [=](Index e, Index a, Doubles counts) {
      if (shifts) madd(Doubles(shifts[a]), Doubles::load(d + e), Doubles::load(q + e)).store(q + e);
      return Doubles::load(d + e) * Doubles::load(q + e) * counts;
    });
    for (Index j = 0; j < kBlock; ++j) {
      if (moving[j] > 0 && !(length[j] > 0) && !shifted) return Stop::failed;
      length[j] = length[j] > 0 ? size[j] / length[j] : 0;
    }
    const Lanes next = for_cells(length, [=](Index e, Index a, Doubles lengths) {
      madd(lengths, Doubles::load(d + e), Doubles::load(x + e)).store(x + e);
      const Doubles left = Doubles::load(r + e) - lengths * Doubles::load(q + e);
      left.store(r + e);
      return left * inverses[a] * left;
    });
    for (Index j = 0; j < kBlock; ++j) carry[j] = size[j] > 0 && length[j] > 0 ? next[j] / size[j] : 0;
    size = next;
  }
}

// With b and γ split as (others, eliminated): S γ₁ = b₁ − CᵀΛ⁻¹b₂, and γ₂ = Λ⁻¹(b₂ − Cγ₁). The function
// solve(residual, solution) starts from zero.
bool Schur::around_complement(Block& sides, Index width, Team& team,
                              const std::function<bool(double*, double*)>& solve) {
  if (!rows_) {
    for (const Term& term : terms_) {
      for (Index g = 0; g < term.levels; ++g) {
        const double inverse = term.squares[g] > 0 ? 1 / term.squares[g] : 0;
        for (Index j = 0; j < kBlock; ++j) sides[(term.first + g) * kBlock + j] *= inverse;
      }
    }
    return true;
  }
  width_ = width;
  double* const eliminated = sides.data() + size_ * kBlock;
  Block residual(size_ * kBlock);
  rows_->eliminate(Block(size_ * kBlock).data(), eliminated, residual.data(), nullptr, width, team);
  for (Index e = 0; e < size_ * kBlock; ++e) residual[e] = std::exchange(sides[e], 0.0) - residual[e];
  const bool converged = solve(residual.data(), sides.data());
  rows_->eliminate(sides.data(), eliminated, nullptr, eliminated, width, team);
  return converged;
}

bool Schur::solve(Block& sides, Index width, const Lanes& enough, Team& team) {
  return around_complement(sides, width, team, [&](double* residual, double* solution) {
    const Block given(residual, residual + size_ * kBlock);
    choose_diagonal(false);
    Stop stop = factored_ ? Stop::failed : iterate(residual, solution, enough, false, team);
    if (stop == Stop::slow) {
      form_matrices(team);
      choose_diagonal(false);
      stop = iterate(residual, solution, enough, false, team);
    }
    // Iterative refinement. The first step leaves the error of the shift, which a small residual can hide.
    for (int step = 0; factored_ && step < kMostRefinements; ++step) {
      add_factored(residual, solution);
      apply(solution, residual, team);
      for (Index e = 0; e < size_ * kBlock; ++e) residual[e] = given[e] - residual[e];
      const Lanes size = scaled_squares(residual);
      if (step > 0 && std::equal(size.begin(), size.end(), enough.begin(), std::less_equal<>())) return true;
    }
    return stop == Stop::converged;
  });
}

bool Schur::precondition(Block& sides, Index width, Team& team) {
  return around_complement(sides, width, team, [&](double* residual, double* solution) {
    if (!formed_) form_matrices(team);
    choose_diagonal(true);
    Lanes enough = scaled_squares(residual);
    for (double& each : enough) each *= kRough;
    if (!factored_ && iterate(residual, solution, enough, true, team) == Stop::converged) return true;
    if (factored_) add_factored(residual, solution);
    return factored_;
  });
}

}  // namespace fastls::effects
