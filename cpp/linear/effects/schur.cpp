#include "linear/effects/schur.hpp"

#include "kernels/vectors.hpp"

namespace fastls::effects {
namespace {

// S is formed if that takes at most so many products for each entry of C, and leaves no more entries than
// applying C twice would read. It is tried after so many steps, which by then have cost about as much.
constexpr double kProductsForEntry = 24;
constexpr Index kStepsBeforeForming = 24;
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

// Adds to `sum` the rows of D that are listed, each times weight(row).
template <class Weight>
void add_rows(const Term* term, const Term* end, RowList rows, Weight weight, RowSum& sum) {
  for (; term != end; ++term) {
    const auto first = static_cast<std::int32_t>(term->first);
    const std::int32_t* const codes = term->codes;
    const double* const values = term->values.empty() ? nullptr : term->values.data();
    sum.add(
        0, rows.count, [=](Index e) { return first + codes[rows[e]]; },
        [=](Index e) { return values ? weight(rows[e]) * values[rows[e]] : weight(rows[e]); });
  }
}

// Each row's weight times its value in the term, and times `scale`.
auto weighted(const Term& term, const double* weights, double scale) {
  const double* const values = term.values.empty() ? nullptr : term.values.data();
  return [=](Index i) { return (weights ? weights[i] * scale : scale) * (values ? values[i] : 1); };
}

void append_rows(Sparse& matrix, const Sparse& part) {
  const Index before = matrix.entries();
  for (Index i = 1; i <= part.rows(); ++i) matrix.starts.push_back(before + part.starts[i]);
  matrix.columns.insert(matrix.columns.end(), part.columns.begin(), part.columns.end());
  matrix.values.insert(matrix.values.end(), part.values.begin(), part.values.end());
}

}  // namespace

Schur::Schur(const std::vector<Term>& terms, Index eliminated, const GroupIndex* index, const double* weights,
             Index rows, Team& team)
    : size_(terms[0].first) {
  const Term *const others = terms.data() + eliminated, *const end = terms.data() + terms.size();
  const Index levels = terms[0].levels;
  for (Index t = 0; t < eliminated; ++t) {
    for (const double squares : terms[t].squares)
      inverse_roots_.push_back(squares > 0 ? 1 / std::sqrt(squares) : 0);
  }
  if (size_ == 0) return;
  const auto fill_shared = [&](Index g, RowSum& sum) {
    add_rows(others, end, (*index)[g % levels], weighted(terms[g / levels], weights, inverse_roots_[g]), sum);
  };
  shared_ = *build(eliminated * levels, size_, rows * eliminated * (end - others), fill_shared, team);
  back_ = transposed(shared_);
  form_others(others, end, weights, rows, team);

  const bool slopes =
      std::any_of(terms.begin(), terms.end(), [](const Term& term) { return !term.values.empty(); });
  for (const Term* term = others; term != end; ++term) {
    for (Index a = term->first; a < term->first + term->levels; ++a) {
      const double* const shared = back_.values.data() + back_.starts[a];
      const double whole = term->squares[a - term->first];
      squares_.push_back(whole);
      diagonal_.push_back(std::max(whole - dot(shared, shared, back_.starts[a + 1] - back_.starts[a]), 0.0));
      shift_.push_back(whole > 0 ? whole * (slopes ? kShiftWithSlopes : kShift) : 1);
    }
  }
}

void Schur::form_others(const Term* others, const Term* end, const double* weights, Index rows, Team& team) {
  own_.cols = size_;
  const bool diagonal =
      std::all_of(others, end, [&](const Term& term) { return term.factor == others->factor; });
  for (const Term* term = others; term != end; ++term) {
    std::optional<GroupIndex> index;
    if (!diagonal) index.emplace(term->codes, rows, term->levels, team);
    const auto fill = [&](Index a, RowSum& sum) {
      if (index) return add_rows(others, end, (*index)[a], weighted(*term, weights, 1), sum);
      sum.add(
          a, a + 1, [&](Index e) { return static_cast<std::int32_t>(term->first + e); },
          [&](Index e) { return term->squares[e]; });
    };
    const Index most = std::min(term->levels + rows * (end - others), term->levels * size_);
    append_rows(own_, *build(term->levels, size_, most, fill, team));
  }
}

void Schur::form_complement(Team& team) {
  double products = 0;
  for (Index g = 0; g < shared_.rows(); ++g)
    products += square(static_cast<double>(shared_.starts[g + 1] - shared_.starts[g]));
  if (products > kProductsForEntry * static_cast<double>(shared_.entries())) return;
  const auto fill = [&](Index a, RowSum& sum) {
    sum.add(own_, a, 1);
    for (Index e = back_.starts[a]; e < back_.starts[a + 1]; ++e)
      sum.add(shared_, back_.columns[e], -back_.values[e]);
  };
  std::optional<Sparse> whole = build(size_, size_, own_.entries() + 2 * shared_.entries(), fill, team);
  if (whole) own_ = std::move(*whole), formed_ = true;
}

void Schur::apply(const double* block, double* out, Team& team) {
  multiply(own_, block, out, false, team);
  if (formed_) return;
  between_.resize(shared_.rows() * kBlock);
  multiply(shared_, block, between_.data(), false, team);
  multiply(back_, between_.data(), out, true, team);
}

Lanes Schur::scaled_squares(const double* block) const {
  Lanes sums{};
  for (Index a = 0; a < size_; ++a) {
    for (Index j = 0; j < kBlock; ++j) sums[j] += square(block[a * kBlock + j]) * inverse_diagonal_[a];
  }
  return sums;
}

// Decides by the steps taken so far, so that at most about half of the time is wasted either way.
bool Schur::factor_if_cheaper(Team& team) {
  if (steps_ == kStepsBeforeForming) form_complement(team);
  if (steps_ == kStepsBeforeOrdering && !factor_) {
    // If S was not formed, it is what eliminating the identity leaves of [A, back; shared, I].
    Sparse whole = own_;
    for (Index g = 0; !formed_ && g < shared_.rows(); ++g) {
      const Index first = shared_.starts[g], end = shared_.starts[g + 1];
      whole.columns.insert(whole.columns.end(), shared_.columns.begin() + first,
                           shared_.columns.begin() + end);
      whole.values.insert(whole.values.end(), shared_.values.begin() + first, shared_.values.begin() + end);
      whole.columns.push_back(static_cast<std::int32_t>(size_ + g)), whole.values.push_back(1);
      whole.starts.push_back(static_cast<Index>(whole.values.size()));
    }
    shift_.resize(whole.rows());
    factor_.emplace(whole.rows(), whole.starts.data(), whole.columns.data(), whole.values.data(),
                    kMostOperations, team);
  }
  const Index entries = own_.entries() + (formed_ ? 0 : 2 * shared_.entries());
  const double step =
      kOperationsForEntry * static_cast<double>(entries) + kOperationsForRow * static_cast<double>(size_);
  if (!factor_ || !(factor_->operations() <=
                    (steps_ >= kMostSteps ? kMostOperations : step * static_cast<double>(steps_))))
    return false;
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

// Conjugate gradients from zero. Each lane has its own steps, and stops by itself. All stop once there is a
// factor, and the residual is then that of the solution so far.
bool Schur::iterate(double* residual, double* solution, const Lanes& enough, bool shifted, Team& team) {
  Block direction(size_ * kBlock), image(size_ * kBlock);
  const auto for_cells = [&](auto visit) {
    for (Index a = 0; a < size_; ++a) {
      const double inverse = inverse_diagonal_[a], shift = shifted ? shift_[a] : 0;
      for (Index j = 0; j < kBlock; ++j) visit(a * kBlock + j, j, inverse, shift);
    }
  };
  double* __restrict const r = residual, * __restrict const x = solution;
  double *const d = direction.data(), *const q = image.data();
  Lanes size = scaled_squares(r), carry{};
  for (Index step = 0;; ++step) {
    Lanes moving{}, length{}, next{};
    for (Index j = 0; j < kBlock; ++j) moving[j] = !(size[j] <= enough[j]);
    if (moving == Lanes{}) return true;
    if (++steps_, factor_if_cheaper(team) || step == kMostSteps) return false;
    for_cells([&](Index e, Index j, double inverse, double) {
      d[e] = (r[e] * inverse + carry[j] * d[e]) * moving[j];
    });
    apply(d, q, team);
    for_cells([&](Index e, Index j, double, double shift) { length[j] += d[e] * (q[e] += shift * d[e]); });
    for (Index j = 0; j < kBlock; ++j) {
      if (moving[j] > 0 && !(length[j] > 0) && !shifted) return false;
      length[j] = length[j] > 0 ? size[j] / length[j] : 0;
    }
    for_cells([&](Index e, Index j, double inverse, double) {
      x[e] += length[j] * d[e];
      r[e] -= length[j] * q[e];
      next[j] += r[e] * r[e] * inverse;
    });
    for (Index j = 0; j < kBlock; ++j) carry[j] = size[j] > 0 && length[j] > 0 ? next[j] / size[j] : 0;
    size = next;
  }
}

// With b and γ split as (others, eliminated): S γ₁ = b₁ − CᵀΛ⁻¹b₂, and γ₂ = Λ⁻¹(b₂ − Cγ₁).
template <class Solve>
bool Schur::around_complement(Block& sides, Team& team, Solve solve) {
  double* const eliminated = sides.data() + size_ * kBlock;
  const auto scale = [&] {
    for (std::size_t g = 0; g < inverse_roots_.size(); ++g) {
      for (Index j = 0; j < kBlock; ++j) eliminated[g * kBlock + j] *= inverse_roots_[g];
    }
  };
  bool converged = true;
  scale();
  if (size_ > 0) {
    Block residual(sides.begin(), sides.begin() + size_ * kBlock);
    multiply(back_, eliminated, residual.data(), true, team);
    std::fill_n(sides.data(), size_ * kBlock, 0.0);
    converged = solve(residual.data(), sides.data());
    multiply(shared_, sides.data(), eliminated, true, team);
  }
  scale();
  return converged;
}

bool Schur::solve(Block& sides, const Lanes& enough, Team& team) {
  inverse_diagonal_.resize(size_);
  for (Index a = 0; a < size_; ++a)
    inverse_diagonal_[a] = diagonal_[a] > kSpanned * squares_[a] ? 1 / diagonal_[a] : 0;
  return around_complement(sides, team, [&](double* residual, double* solution) {
    const Block given(residual, residual + size_ * kBlock);
    if (!factored_ && iterate(residual, solution, enough, false, team)) return true;
    // Iterative refinement. The first step leaves the error of the shift, which a small residual can hide.
    for (int step = 0; factored_ && step < kMostRefinements; ++step) {
      add_factored(residual, solution);
      apply(solution, residual, team);
      for (Index e = 0; e < size_ * kBlock; ++e) residual[e] = given[e] - residual[e];
      const Lanes size = scaled_squares(residual);
      if (step > 0 && std::equal(size.begin(), size.end(), enough.begin(), std::less_equal<>())) return true;
    }
    return false;
  });
}

bool Schur::precondition(Block& sides, Team& team) {
  inverse_diagonal_.resize(size_);
  for (Index a = 0; a < size_; ++a) inverse_diagonal_[a] = 1 / (diagonal_[a] + shift_[a]);
  return around_complement(sides, team, [&](double* residual, double* solution) {
    Lanes enough = scaled_squares(residual);
    for (double& each : enough) each *= kRough;
    if (!factored_ && iterate(residual, solution, enough, true, team)) return true;
    if (factored_) add_factored(residual, solution);
    return factored_;
  });
}

}  // namespace fastls::effects
