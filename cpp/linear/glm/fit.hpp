// Generalised linear models: fits along a path of penalties, and the fit without one that inference needs.
#pragma once

#include "linear/effects/factors.hpp"
#include "linear/glm/rows/likelihood.hpp"

namespace fastls::glm {

struct Model {
  Family family;
  bool fit_intercept;
  // The weighted mean of y, or each class's share: within the link's range.
  Vector means;
  // It is called before each step.
  std::function<void()> on_step;
};

struct Path {
  // fits × (p + 1) × classes, with the intercepts last.
  Vector coef;
  std::vector<Index> steps;
  // For the last fit that has no optimum, and so stopped on the way: the slopes' last step. Otherwise empty.
  Vector divergence;
};

// The pairs (l1, l2) are added to the total loss, as in newton.hpp. Each fit starts from the one before.
using Penalties = std::vector<std::pair<double, double>>;

// There is one target, in the family's range, and a row of positive weight.
struct Job {
  Rows rows;
  Model model;
  Penalties penalties;
};

// Several jobs get one thread each. Throws as Newton::minimise.
std::vector<Path> fit_paths(const std::vector<Job>& jobs);

// For rows in chunks. A step is one evaluation, which should so gather the Hessian too.
Path fit_path(Likelihood& likelihood, const Model& model, const Penalties& penalties);

// What such an evaluation adds up: the point, and the Hessian's moments for each pair of classes.
std::vector<Moments> evaluate_chunk(const Rows& rows, const Family& family, const Vector& shift,
                                    Point& point);

struct Optimum {
  // If some rows are separated: SeparationSearch::combination. The rest is then not filled in.
  Vector separation;
  // With it, the coefficients so far, from which the fit of the other rows can go on.
  Vector reached;
  // The null deviance is that of a constant and the offsets, or of the offsets alone without an intercept.
  double deviance = 0, null_deviance = 0, log_likelihood = 0, theta = 0;
  Index steps = 0;
};

// The fit with no penalty, and a negative binomial's θ with it. The weighted least-squares fit of `response`
// under `information`, which have room for the rows, then has the coefficients and their covariance.
// `earlier` is empty, or Optimum::reached under other weights.
Optimum maximise_likelihood(const Rows& rows, std::optional<Column> offset,
                            const std::vector<effects::Factor>& factors, const Model& model,
                            const Vector& earlier, double* response, double* information);

// Clears kept[i] in each level whose kept rows all have y at the same end of its range, until no such level
// is left: its own effect separates them. Returns how many rows it dropped.
Index drop_separated_levels(const Column& y, Index rows, const Family& family,
                            const std::vector<effects::Factor>& factors, std::uint8_t* kept);

}  // namespace fastls::glm
