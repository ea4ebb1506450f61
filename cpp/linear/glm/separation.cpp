#include "linear/glm/separation.hpp"

#include "kernels/vectors.hpp"

namespace fastls::glm {
namespace {

// A step moves a separated row by about 1, or by 1 / |η| under the probit link. If it moves no row by this
// much, the residuals after it prove that there is an optimum (Stiemke's lemma).
constexpr double kLeastMove = 0.03;
// A step is nearly a separating combination if its other moves are below this share of its largest.
constexpr double kNearlyExact = 0.02;
// As shares of a candidate's largest entry: what may be rounding, and what separates a row. A row in between
// is left for the fit of the remaining rows.
constexpr double kRounding = 1e-9, kSeparates = 1e-5;
// Each round lowers the dimension in which z may lie.
constexpr int kMostRounds = 30;

}  // namespace

bool SeparationSearch::find(bool thorough) {
  const Rows& rows = likelihood_.rows;
  const Index n = rows.count();
  for (Index i = static_cast<Index>(sides_.size()); i < n; ++i) {
    const bool counts = !rows.weights || (*rows.weights)[i] > 0;
    sides_.push_back(counts ? static_cast<signed char>(likelihood_.family.side(rows.y.columns[0][i]))
                            : kIgnored);
  }
  const Vector moves = likelihood_.fitted(newton_.step());
  double outward = 0, other = 0;
  for (Index i = 0; i < n; ++i) {
    if (sides_[i] == kIgnored) continue;
    double& largest = moves[i] * sides_[i] > 0 ? outward : other;
    largest = std::max(largest, std::fabs(moves[i]));
  }
  if (outward < kLeastMove || (!thorough && other > kNearlyExact * outward)) return false;
  std::vector<char> free(n);
  const double least = std::min(3 * other, kNearlyExact * 3 * outward) + kRounding * outward;
  for (Index i = 0; i < n; ++i) free[i] = sides_[i] != kIgnored && moves[i] * sides_[i] > least;
  if (rectify(newton_.step(), free)) return true;
  if (!thorough) return false;
  // Rows that are already fitted all but perfectly may move either way. The sum of all steps does not.
  const Vector eta = likelihood_.fitted(newton_.point().coef);
  for (Index i = 0; i < n; ++i) free[i] |= sides_[i] != kIgnored && eta[i] * sides_[i] > 4;
  return rectify(newton_.point().coef, free);
}

// The `free` rows may be separated, and z must vanish in the others.
bool SeparationSearch::rectify(Vector coef, std::vector<char> free) {
  const Index n = likelihood_.rows.count();
  Curvature& curvature = newton_.curvature();
  Vector z = likelihood_.fitted(coef), side(coef.size()), explained;
  double size = 0;
  for (Index i = 0; i < n; ++i) size = std::max(size, free[i] * std::fabs(z[i]));
  for (int round = 0; round < kMostRounds; ++round) {
    Index held = 0;
    for (Index i = 0; i < n; ++i) held += (likelihood_.curvature[i] = !free[i] && sides_[i] != kIgnored) > 0;
    curvature.refresh();
    // The second time removes the rounding of the first.
    for (int time = 0; time < 2 && held > 0; ++time) {
      likelihood_.predictor.sweep(nullptr, side.data(), [&](const Predictor::Block& block) {
        for (Index i = 0; i < block.count; ++i)
          block.residual[i] = likelihood_.curvature[block.first + i] * z[block.first + i];
        return Totals();
      });
      curvature.solve(side, coef, {0, 0}, {0, 0, 0}, explained);
      add_multiple(coef.data(), -1.0, explained.data(), static_cast<Index>(coef.size()));
      z = likelihood_.fitted(coef);
    }
    double noise = kRounding * size;
    for (Index i = 0; i < n; ++i) noise = std::max(noise, 10 * likelihood_.curvature[i] * std::fabs(z[i]));
    const double least = std::max(kSeparates * size, 100 * noise);
    Index wrong = 0, separated = 0;
    for (Index i = 0; i < n; ++i) {
      separated += free[i] && z[i] * sides_[i] > least;
      if (free[i] && z[i] * sides_[i] < -noise) free[i] = false, ++wrong;
    }
    if (separated == 0) return false;
    if (wrong > 0) continue;
    for (Index i = 0; i < n; ++i) z[i] = free[i] && z[i] * sides_[i] > least ? z[i] : 0;
    combination = std::move(z);
    return true;
  }
  return false;
}

}  // namespace fastls::glm
