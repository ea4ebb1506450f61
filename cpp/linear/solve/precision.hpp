// Every decision on whether float64 is enough. Conditions are those of the scaled Gram matrix: the square of
// X's. docs/accuracy.md describes the ladder that they form.
#pragma once

#include <algorithm>
#include <limits>

#include "linear/moments/moments.hpp"

namespace fastls {

// A direction is absent when it is no larger than this many spacings of the inputs' own type. One rounding
// leaves a fifth of a spacing on average, so this allows for columns computed in many steps.
inline constexpr double kRoundings = 2;
// So is one under 1e-13 of the centred columns: a scaler keeps their rounding, and hides how large they were.
inline constexpr double kAbsentSquare = 1e-26;
// The most squares that count as absent from a column with this spacing, and these squares about zero and
// about its mean.
inline double absent_squares(double epsilon, double raw, double centred) {
  const double spacing = kRoundings * epsilon;
  return spacing * spacing * raw + kAbsentSquare * centred;
}
// What the sums and their factorization leave uncertain, relative to the diagonal: 128 roundings in float64
// and 1024 in double-double.
inline constexpr double kFloat64Floor = 0x1p-46, kExactFloor = 0x1p-96;

// The float64 error is a few times 2⁻⁵³ · condition, so up to here it is below 1e-12.
inline constexpr double kWellConditioned = 400;
// Up to here, residuals in float64 refine to QR's accuracy with room to spare.
inline constexpr double kMildlyConditioned = 1e6;
// Past this, standard errors and leverages from a float64 factor have fewer than 9 digits.
inline constexpr double kGoodStatistics = 1e7;
// Past this they have fewer than 7, which is worth double-double at any size.
inline constexpr double kPoorStatistics = 1e9;
// Past this, predictions from a float64 factor have fewer than 7 digits.
inline constexpr double kGoodPredictions = 1e9;
// Past this, refinement on a float64 factor gains under 5 bits a step.
inline constexpr double kRefinable = 0x1p46;

// An rss below this share of its magnitude has lost too much to cancellation, leaving under 9 digits.
inline constexpr double kFloat64Cancels = 0x1p-22, kExactCancels = 0x1p-66;
// The errors at which refining an rss stops, as shares of its magnitude: a thousandth of the rounding of y
// itself on the rows, and what exact moments can give.
inline constexpr double kRowsRssFloor = 0x1p-116, kMomentsRssFloor = 0x1p-100;

// Below this many effective degrees of freedom, Σ 1 − penalty · variance has lost half its digits, and the
// sum from the diagonal alone is the more accurate.
inline constexpr double kDofCancels = 1e-8;

// A ridge path from one eigendecomposition meets the accuracy promise within these limits: the condition, the
// growth of the error on moving the intercept to the caller's zero, and the rss as a share of y's squares.
inline constexpr double kPathCondition = 100, kPathGrowth = 4, kPathCancels = 1e-5;

// The optimality conditions of a lasso hold to this share of its penalty. A violation under the second share
// is left alone, so that a penalty computed as the least that keeps a coefficient zero does keep it so.
inline constexpr double kOptimality = 1e-9, kNegligibleViolation = 1e-12;

// Sizes, as rows × columns². Exact moments take about 0.05 ms, 1 ms and 5 ms.
inline constexpr double kSmall = 3e5, kCheap = 1e7, kModerate = 1e8;
// Up to this many features, exact sums cost no more than two passes of refinement.
inline constexpr Index kNarrow = 32;
// Up to this many features, a double-double factor takes about a millisecond.
inline constexpr Index kSmallFactor = 100;

inline double gram_work(Index rows, Index features, Index targets) {
  return static_cast<double>(rows) * static_cast<double>(features + 2) *
         static_cast<double>(features + 1 + targets);
}
inline double gram_work(const Moments& moments) {
  return gram_work(moments.rows, moments.features, moments.targets);
}

// Whether the best that double-double can give costs next to nothing.
inline bool is_small(const Moments& moments) {
  return moments.exact ? moments.features <= kSmallFactor : gram_work(moments) <= kSmall;
}

inline bool exact_sums_are_cheap(Index rows, Index features, Index targets) {
  return features <= kNarrow || gram_work(rows, features, targets) <= kModerate;
}

// Whether a problem that is not plainly easy should skip the float64 factor: because that costs little, or
// because the standard errors would suffer, and only exact sums could mend them.
inline bool prefers_double_double(const Moments& moments, double condition) {
  const bool cheap = exact_sums_are_cheap(moments.rows, moments.features, moments.targets);
  return is_small(moments) || (!moments.exact && condition > (cheap ? kGoodStatistics : kPoorStatistics));
}

// Whether exact sums cost less than refining so many targets against the rows, one by one.
inline bool has_many_targets(Index targets, Index features) {
  return targets >= 4 && 16 * targets > features;
}

// The precision of the residuals against which a solution must be refined.
enum class Refinement { none, float64, exact };

// For a solution from a float64 factor. `growth` is FactoredSystem::intercept_growth, and `rss_share` the rss
// over its magnitude.
inline Refinement refinement_for(double condition, double growth, double rss_share) {
  if (rss_share < kFloat64Cancels) return Refinement::exact;
  if (condition * growth <= kWellConditioned) return Refinement::none;
  const bool mild = condition <= kMildlyConditioned && growth <= kWellConditioned;
  return mild ? Refinement::float64 : Refinement::exact;
}

// The relative error at which refinement stops: the last bit, or a hundredth of QR's error.
inline constexpr double kLastBit = 0x1p-60;
// A dual solution is not what the caller sees, and cancels on the way there.
inline constexpr double kDualTolerance = 0x1p-80;
inline double refinement_tolerance(double condition) {
  return std::max(1e-14, kLastBit * std::sqrt(condition));
}

[[noreturn]] inline void refuse_overflow() {
  throw std::invalid_argument("the coefficients overflow float64: bring X and y to less extreme units");
}

// What an inverse of the Gram matrix is wanted for.
enum class Use { path, predictions, leverages };

// The worst condition at which a float64 factor serves that use.
inline double condition_limit(Use use, const Moments& moments) {
  if (use == Use::path) return kPathCondition;
  const bool cheap = gram_work(moments.rows, moments.features, 0) <= kCheap;
  // Among few rows, one that is held out may lie far along a direction that the others hardly span.
  if (use == Use::predictions) return cheap ? kGoodStatistics : kGoodPredictions;
  return cheap ? kWellConditioned : kGoodStatistics;
}

}  // namespace fastls
