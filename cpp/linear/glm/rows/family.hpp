// The distribution of a target and its link. For a row with the target y, the weight v, the linear predictor
// η and the mean μ:
//
//   loss = v · half its deviance, but for a constant if y is a share.
//   r = −∂loss/∂η, its residual.  w = ∂²loss/∂η², its curvature, whose expectation is its information.
#pragma once

#include "runtime/index.hpp"

namespace fastls::glm {

enum class Distribution { binomial, multinomial, tweedie, negative_binomial };
enum class Link { logit, probit, log, identity, inverse };

struct Family {
  Distribution distribution;
  Link link;
  // Tweedie's power, which is 0 for the normal, 1 for Poisson and 2 for gamma; or the negative binomial's θ.
  double parameter = 0;
  // The linear predictors of a row. A multinomial y is a class below this.
  Index classes = 1;

  double link_of(double mean) const;
  bool is_tweedie(double power) const { return distribution == Distribution::tweedie && parameter == power; }
  bool has_dispersion() const { return distribution == Distribution::tweedie && parameter != 1; }
  // If not, the curvature is kept above a share of the information.
  bool is_convex() const;
  // 1 or −1 if this y is fitted ever better as η rises or falls without end, and otherwise 0.
  int side(double y) const {
    if (distribution == Distribution::binomial) return (y == 1) - (y == 0);
    return -(y == 0 && link == Link::log && (distribution != Distribution::tweedie || parameter > 0));
  }
};

// Sums over rows.
struct Totals {
  double loss = 0, curvature = 0;
  // Σ w η²: with `curvature`, what the rounding of η is relative to.
  double magnitude = 0;
  // The rows whose mean is within about 1e-5 of the end of its range. Without any, none is separated.
  double extreme = 0;

  Totals& operator+=(const Totals& other) {
    loss += other.loss, curvature += other.curvature, magnitude += other.magnitude, extreme += other.extreme;
    return *this;
  }
};

// The arrays extend to whole vectors, with weights of zero. With several classes, a row of `eta`, `residual`
// and `curvature` has `stride` entries, a whole number of vectors.
struct RowTerms {
  Index count, stride;
  const double *y, *weight, *eta;
  double *residual, *curvature;
};

// Fills in r and w, or the information if `expected`. For a multinomial, `curvature` gets the probabilities.
// The loss is not finite if some η is outside the link's range.
Totals evaluate_rows(const Family& family, const RowTerms& rows, bool expected);

}  // namespace fastls::glm
