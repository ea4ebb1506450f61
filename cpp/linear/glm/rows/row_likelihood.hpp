// The likelihood of rows in memory. Symbols as in family.hpp.
#pragma once

#include "linear/glm/rows/likelihood.hpp"
#include "linear/glm/rows/predictor.hpp"
#include "linear/moments/plan.hpp"

namespace fastls::glm {

class RowLikelihood final : public Likelihood {
 public:
  // There is one target. If `by_row`, the coefficients are the rows' η less their offsets. The rows, the
  // offsets' data and the team must outlive this.
  RowLikelihood(const Rows& rows, std::optional<Column> offset, const Family& family, bool fit_intercept,
                Vector shift, bool by_row, Team& team);

  void evaluate(Point& point) override { point.totals = sweep(point, nullptr); }
  Moments hessian(Index k, Index l) override;
  const Rows* hessian_rows() const override { return &weighted_; }

  // As evaluate(), for the quadratic model about means halfway between each y and `mean`. Its optimum is a
  // better start than a constant, if y spans many magnitudes.
  void guess(Point& point, double mean) { point.totals = sweep(point, &mean); }

  // η of one class, without the offsets.
  Vector fitted(const Vector& coef);

  // The response η − offset + r / information of a step of Fisher's scoring, and the information.
  void working_rows(const Vector& coef, double* response, double* information);

  // At the point last evaluated: the Hessian times a vector, and the sums of [x − shift, 1] or of their
  // squares under the diagonal curvatures.
  void multiply(const Vector& vector, Vector& out);
  Vector column_sums(bool squared);

  // Into kMostPanelRows entries, which are zero up to a whole vector past `count`.
  void read_weights(Index first, Index count, double* out) const;

  const Rows& rows;
  const std::optional<Column> offset;
  Team& team;
  Predictor predictor;
  // At the point last evaluated: each row's w, or its probabilities as rows × classes.
  Buffer<double> curvature;

 private:
  Totals sweep(Point& point, const double* mean);
  Totals evaluate_block(const Predictor::Block& block, const double* mean, bool expected) const;

  Buffer<double> pair_weights_;
  Rows weighted_;
  std::optional<GramPlan> plan_;
};

}  // namespace fastls::glm
