// Separation: a combination z of the features and effects that is zero in every row, except for some whose y
// is at an end of its range, where it points towards that end. Along z the loss falls for ever, so the fit
// has no optimum until those rows are dropped.
#pragma once

#include "linear/glm/newton.hpp"

namespace fastls::glm {

// Under separation, Newton's step tends to such a z. As in Correia, Guimarães and Zylkin's rectifier, least
// squares makes a candidate exact: it takes away what the rows that ought to be zero explain. So a row is
// never called separated on the strength of its fitted mean alone.
class SeparationSearch {
 public:
  // There is one class. Both must outlive this.
  SeparationSearch(RowLikelihood& likelihood, Newton& newton) : likelihood_(likelihood), newton_(newton) {}

  // Whether the last step shows separation. Unless it is `thorough`, it looks only at a step that is nearly
  // such a z already. It overwrites the likelihood's curvatures.
  bool find(bool thorough);

  // Once found: z, with exact zeros in the rows that it does not separate.
  Vector combination;

 private:
  bool rectify(Vector coef, std::vector<char> free);

  RowLikelihood& likelihood_;
  Newton& newton_;
  // For each row, Family::side(), or this if it has no weight.
  static constexpr signed char kIgnored = 2;
  std::vector<signed char> sides_;
};

}  // namespace fastls::glm
