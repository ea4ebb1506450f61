// The iterations of SparseRidge. Symbols as in sparse_ridge.hpp; D is the diagonal
// of the Gram matrix, and a gradient's size is gᵀM⁻¹g for the preconditioner M.
#include "kernels/cholesky.hpp"
#include "kernels/vectors.hpp"
#include "linear/methods/sparse_ridge.hpp"
#include "linear/solve/ladder.hpp"
#include "runtime/random.hpp"

namespace fastls {
namespace {

// With more columns than rows, many eigenvalues equal alpha, and scaling by D + α would spread them out. A
// multiple of alpha that grows with the columns for each row keeps rare columns alike, and saves steps.
constexpr double kDiagonalAlphas = 1, kAlphasForWidth = 4, kMostAlphas = 20;
// The fullest columns are preconditioned as one block, which saves a third of the steps on text. The share of
// its diagonal that is added keeps dependent columns from mattering.
constexpr Index kBlockColumns = 384;
constexpr double kBlockDamping = 1e-2;
// The columns in one task of a step's vector operations. Their vectors stay in the cache between two loops.
constexpr Index kColumnsInTask = 4096;
// Whether a factor would be quicker is asked this often. With one, a round takes at most as many steps.
constexpr Index kStepsInRound = 200;
// The rounding of a gradient leaves it about this size beside the rss: with the diagonal, and with a factor,
// whose damping amplifies it.
constexpr double kDiagonalNoise = 1e-30, kFactorNoise = 1e-21;
// With a factor: the most rounds, what each should gain, and the share of the first size at which a
// refinement may stagnate.
constexpr int kMostRounds = 20;
constexpr double kRoundGain = 1e-8, kStagnant = 1e-16;
// A null direction keeps a standard normal part of a planted vector, whose square is below this once in
// 10,000.
constexpr double kRecovered = 1e-8;
// Each damped solve shrinks all but the null space by the damping over the eigenvalue.
constexpr int kInverseIterations = 8;
// A minimum-norm solution is reached when a step is below the first share of it, and may raise the rss by
// the second.
constexpr double kNormTolerance = 1e-11, kRssTolerance = 1e-9;
constexpr int kMostNormSteps = 1000;

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return fastls::dot(a.data(), b.data(), static_cast<Index>(a.size()));
}

void add(std::vector<double>& y, double factor, const std::vector<double>& x) {
  add_multiple(y.data(), factor, x.data(), static_cast<Index>(y.size()));
}

}  // namespace

void SparseRidge::set_alpha(double alpha) {
  system_.set_alpha(alpha);
  inverse_diagonal_ = system_.squares;
  const double width = static_cast<double>(system_.squares.size()) / static_cast<double>(system_.counted);
  const double multiple = std::min(kDiagonalAlphas + kAlphasForWidth * width, kMostAlphas);
  for (double& each : inverse_diagonal_) each = each > 0 ? 1 / (each + multiple * system_.alpha) : 0;

  // The block need not follow later changes of the weights. It is of no use where alpha dominates.
  block_factor_.clear();
  if (alpha == 0 || static_cast<Index>(system_.squares.size()) < 2 * kBlockColumns) return;
  if (*std::max_element(system_.squares.begin(), system_.squares.end()) < 10 * system_.alpha) return;
  if (!block_) block_ = system_.leading_gram(kBlockColumns);
  if ((block_factor_ = *block_).empty()) return;
  for (Index j = 0; j < kBlockColumns; ++j) {
    double& entry = block_factor_[j * (kBlockColumns + 1)];
    entry += kBlockDamping * entry + multiple * system_.alpha;
  }
  const Vector least(kBlockColumns);
  if (!blocked_cholesky(block_factor_.data(), kBlockColumns, kBlockColumns, least.data(), team_).empty())
    block_factor_.clear();
}

// Replaces the diagonal's part of `out` by the block's, and returns what that adds to the gradient's size.
double SparseRidge::precondition_block(const Vector& gradient, Vector& out) const {
  if (block_factor_.empty()) return 0;
  const auto size = [&] {
    return std::inner_product(out.begin(), out.begin() + kBlockColumns, gradient.begin(), 0.0);
  };
  const double before = size();
  for (Index j = 0; j < kBlockColumns; ++j) out[j] = inverse_diagonal_[j] > 0 ? gradient[j] : 0;
  cholesky_solve(block_factor_.data(), kBlockColumns, kBlockColumns, out.data());
  return size() - before;
}

// Returns the gradient's size. Without a preconditioner, that is still measured by the diagonal.
double SparseRidge::precondition(Preconditioner kind, const Vector& gradient, Vector& out) const {
  out.resize(gradient.size());
  if (kind == Preconditioner::factor) {
    system_.solve_factored(out = gradient);
  } else {
    for (std::size_t j = 0; j < out.size(); ++j) out[j] = gradient[j] * inverse_diagonal_[j];
    precondition_block(gradient, out);
  }
  const double size = dot(gradient, out);
  for (std::size_t j = 0; kind == Preconditioner::none && j < out.size(); ++j)
    out[j] = inverse_diagonal_[j] > 0 ? gradient[j] : 0;
  return size;
}

// Conjugate gradients, until the size is `enough`. Returns false if they stall, or a factor takes over.
bool SparseRidge::iterate(Preconditioner kind, Vector& x, Vector& gradient, double enough, const Stop& stop) {
  const auto cols = static_cast<Index>(x.size());
  Vector direction(cols), scaled, image;
  // Calls work(first column, count), and adds up the pairs that it returns.
  const auto over_columns = [&](auto work) {
    std::vector<std::pair<double, double>> sums(ceil_div(cols, kColumnsInTask));
    team_.run(static_cast<Index>(sums.size()), [&](Index task, int) {
      sums[task] = work(task * kColumnsInTask, std::min(kColumnsInTask, cols - task * kColumnsInTask));
    });
    std::pair<double, double> total{0, 0};
    for (const auto& each : sums) total.first += each.first, total.second += each.second;
    return total;
  };
  double size = precondition(kind, gradient, scaled), previous = 0;
  for (Index step = 0; !(size <= enough); ++step, ++steps_) {
    if (step == stop.most_steps) return false;
    if (stop.may_factor && step > 0 && step % kStepsInRound == 0 &&
        system_.factor_within(static_cast<double>(step) * system_.step_nanoseconds()))
      return false;
    const double current = kind == Preconditioner::none ? dot(gradient, scaled) : size;
    const double carry = step > 0 ? current / previous : 0, alpha = system_.alpha, root = std::sqrt(alpha);
    previous = current;
    const auto [shift, penalty] = over_columns([&, carry, root](Index first, Index count) {
      double *const d = &direction[first], *const z = &scaled[first];
      for (Index j = 0; j < count; ++j) d[j] = carry * d[j] - z[j], z[j] = root * d[j];
      return std::pair(fastls::dot(&system_.means[first], d, count), fastls::dot(z, z, count));
    });
    const GramProduct::Totals<double> totals = system_.multiply(direction, shift, nullptr, image);
    const double length = current / (totals.squares + penalty), sum = totals.sum;
    if (!(length > 0 && length < HUGE_VAL)) return false;
    size = over_columns([&, length, alpha, sum](Index first, Index count) {
             const double *const d = &direction[first], *const q = &image[first],
                                 *const m = &system_.means[first];
             double *const g = &gradient[first], *const z = &scaled[first];
             add_multiple(&x[first], length, d, count);
             for (Index j = 0; j < count; ++j) g[j] += length * (q[j] + alpha * d[j] - m[j] * sum);
             for (Index j = 0; j < count; ++j) z[j] = g[j] * inverse_diagonal_[first + j];
             return std::pair(fastls::dot(g, z, count), 0.0);
           }).first;
    size = kind == Preconditioner::diagonal ? size + precondition_block(gradient, scaled)
                                            : precondition(kind, gradient, scaled);
  }
  return true;
}

// Without a factor. If it fails, x stays as it was.
bool SparseRidge::descend(Preconditioner kind, Vector& x, const double* target, const Stop& stop) {
  if (system_.factored()) return false;
  Vector next = x, gradient, scaled;
  const double rss = system_.gradient(x, target, gradient), first = precondition(kind, gradient, scaled);
  const double floor = square(stop.of_residuals) + (system_.alpha == 0 ? kDiagonalNoise : 0);
  if (!iterate(kind, next, gradient, std::max(square(stop.of_gradient) * first, floor * rss), stop))
    return false;
  x.swap(next);
  return true;
}

// With the factor. Each round starts from the rows' own residuals, so the normal equations lose no digits.
bool SparseRidge::refine(Vector& x, const double* target, const Stop& stop) {
  Vector gradient, scaled;
  double first = 0, previous = HUGE_VAL;
  for (int round = 0; round < kMostRounds; ++round) {
    const double rss = system_.gradient(x, target, gradient);
    const double size = precondition(Preconditioner::factor, gradient, scaled);
    first = round == 0 ? size : first;
    const double enough = std::max(square(stop.of_gradient) * first, kFactorNoise * rss);
    if (size <= enough || (size <= kStagnant * first && 4 * size > previous)) {
      add(x, -1, scaled);
      return true;
    }
    previous = size;
    iterate(Preconditioner::factor, x, gradient, std::max(enough, kRoundGain * size),
            {0, 0, kStepsInRound, false});
  }
  return false;
}

bool SparseRidge::minimise(Vector& x, const double* target, const Stop& stop) {
  return descend(Preconditioner::diagonal, x, target, stop) ||
         (stop.may_factor && system_.factor_within(HUGE_VAL) && refine(x, target, stop));
}

// The projection that is orthogonal in a diagonal metric near D.
bool SparseRidge::project_on_null_space(Vector& v) {
  Vector explained(v.size());
  if (descend(Preconditioner::diagonal, explained, system_.fitted(v).data(), {})) {
    add(v, -1, explained);
    return true;
  }
  if (!system_.factor_within(HUGE_VAL)) return false;
  for (int round = 0; round < kInverseIterations; ++round) {
    for (std::size_t j = 0; j < v.size(); ++j) v[j] *= system_.damping[j];
    system_.solve_factored(v);
  }
  return true;
}

// From any solution: conjugate gradients on ‖x‖² within the null space, preconditioned by that projection.
bool SparseRidge::minimise_norm(Vector& x, const double* target) {
  Vector gradient = x, direction(x.size()), unused;
  const double rss = system_.gradient(x, target, unused), explained = system_.gradient(x, nullptr, unused);
  double previous = 0;
  for (int step = 0; step < kMostNormSteps; ++step) {
    const bool factored = system_.factored();
    const Vector& metric = factored ? system_.damping : system_.squares;
    Vector scaled(x.size());
    for (std::size_t j = 0; j < x.size(); ++j)
      scaled[j] = system_.squares[j] > 0 ? gradient[j] / metric[j] : 0;
    if (!project_on_null_space(scaled)) return false;
    if (factored != system_.factored()) return minimise_norm(x, target);
    // An iterative projection errs in proportion to what it removes, so that part is dropped for good.
    for (std::size_t j = 0; !factored && j < x.size(); ++j) gradient[j] = scaled[j] * metric[j];
    const double size = dot(gradient, scaled), carry = step > 0 ? size / previous : 0;
    previous = size;
    for (std::size_t j = 0; j < x.size(); ++j) direction[j] = carry * direction[j] - scaled[j];
    const double length = size / dot(direction, direction);
    if (!(size * length > square(kNormTolerance) * dot(x, x)))
      return system_.gradient(x, target, unused) <= rss + kRssTolerance * (rss + kRssTolerance * explained);
    add(x, length, direction), add(gradient, length, direction);
  }
  return false;
}

// Only independent columns let a random vector be recovered from its fitted values.
Index SparseRidge::rank() {
  if (rank_) return *rank_;
  set_alpha(0);
  const Vector& squares = system_.squares;
  const auto varying = std::count_if(squares.begin(), squares.end(), [](double each) { return each > 0; });
  if (varying > system_.counted) return *(rank_ = Solution::kUnknownRank);
  Random random(0);
  Vector planted = squares, found(squares.size());
  for (double& each : planted) each = each > 0 ? random.normal() / std::sqrt(each) : 0;
  minimise(found, system_.fitted(planted).data(), {});
  double missed = 0;
  for (std::size_t j = 0; j < found.size(); ++j) missed += square(found[j] - planted[j]) * squares[j];
  return *(rank_ = missed < kRecovered ? varying : Solution::kUnknownRank);
}

SparseRidge::Outcome SparseRidge::solve(const Column& y, double alpha, const Stop& stop, double* coef) {
  const bool singular = alpha == 0 && rank() == Solution::kUnknownRank;
  set_alpha(alpha);
  const SparseSystem& s = system_;
  const auto rows = static_cast<Index>(s.weights.size()), p = static_cast<Index>(s.offsets.size());

  // The target is (y − offset) · scale − level. A large integer is rounded only after the subtraction, and
  // the scale keeps squares from overflowing or vanishing.
  Index counted = 0;
  while (s.full_weights[s.product.positions[counted]] == 0) ++counted;
  const double offset = s.fit_intercept && y.rounds() ? y[counted] : 0;
  Vector read(rows), target(rows);
  y.read_less(offset, 0, rows, read.data());
  double largest = 0;
  for (Index i = 0; i < rows; ++i) {
    const Index at = s.product.positions[i];
    target[at] = s.full_weights[at] > 0 ? read[i] : 0;
    largest = std::max(largest, std::fabs(target[at]));
  }
  const double scale = unit_for(largest);
  DoubleDouble total = 0.0;
  for (Index i = 0; i < rows; ++i) accumulate(total, DoubleDouble(s.weights[i] * (target[i] *= scale)));
  if (!std::isfinite(total.hi)) throw NotFinite();
  const double level = s.fit_intercept ? static_cast<double>(total) / s.total_weight : 0;
  for (double& each : target) each -= level;

  // Only without a preconditioner does an iteration from zero stay in the row space.
  Vector x(s.sources.size());
  for (std::size_t j = 0; j < x.size(); ++j)
    x[j] = s.squares[j] > 0 && !singular ? coef[s.sources[j]] * scale : 0;
  steps_ = 0;
  const bool converged = (singular && descend(Preconditioner::none, x, target.data(), stop)) ||
                         (minimise(x, target.data(), stop) && (!singular || minimise_norm(x, target.data())));

  // A row's residual is its error here, times the share of its weight that the elimination left.
  Vector errors = s.fitted(x);
  double rss = 0;
  for (Index i = 0; i < rows; ++i) {
    errors[i] = target[i] - errors[i];
    if (s.weights[i] > 0) rss += s.weights[i] * errors[i] * errors[i] * (s.weights[i] / s.full_weights[i]);
  }
  std::fill_n(coef, p, 0.0);
  for (std::size_t j = 0; j < x.size(); ++j) coef[s.sources[j]] = x[j];
  for (const auto& [j, i, value] : s.singletons) coef[j] = value * (s.weights[i] / s.alpha) * errors[i];
  const double intercept =
      (level - dot(s.means, x) - fastls::dot(s.offsets.data(), coef, p)) / scale + offset;
  for (Index j = 0; j < p; ++j) coef[j] /= scale;
  return {intercept, std::ldexp(rss, -2 * std::ilogb(scale) - std::ilogb(s.weight_scale)), steps_, converged};
}

}  // namespace fastls
