// The linear predictor η = [x − shift, 1] · coef and its transpose, in one pass over the caller's rows.
//
// With p features and K classes, coefficients and gradients are (p + 1) × K, row-major, with the intercepts
// last. With absorbed effects they have an entry for each row instead, and η is that entry.
#pragma once

#include "linear/glm/rows/likelihood.hpp"
#include "linear/moments/reader.hpp"

namespace fastls::glm {

class Predictor {
 public:
  // Some rows while they are in the cache. Both arrays have stride() entries a row, and room for
  // kMostPanelRows rows; so has `scratch`.
  struct Block {
    Index first, count;
    double *eta, *residual, *scratch;
  };
  // It is called from several threads.
  using Visit = std::function<Totals(const Block&)>;

  // The shift of a sparse or categorical feature is zero. The table's data and the team must outlive this.
  Predictor(const Table& x, const Vector& shift, Index classes, Team& team);
  // With a coefficient for each row.
  Predictor(Index rows, Team& team);

  Index size() const { return by_row_ ? rows_.count() : (rows_.x.cols + 1) * classes_; }
  Index stride() const { return stride_; }

  // For each block: η if there is a `coef`, then `visit`, and then its residuals' share of
  // gradient = [x − shift, 1]ᵀ r, if there is one. If `squared`, that takes the squares of the features.
  Totals sweep(const double* coef, double* gradient, const Visit& visit, bool squared = false);

 private:
  // The indicators of a categorical column. The slot before their own takes the rows that have none.
  struct Variable {
    const Column* head;
    std::optional<Column> multiplier;
    Index slot;
    // If not zero: its indicators, which are so few that comparing vectors of places beats looking each up.
    Index few;
  };
  struct Worker {
    std::optional<Panel> panel;
    // For a variable of few indicators, `multipliers` has its places.
    Buffer<double> eta, residual, scratch, sums, multipliers, values;
    Buffer<std::int32_t> places;
    Lookahead ahead;
    Totals totals;
  };

  void divide_rows(Index entries);
  void read(Index first, Index count, Worker& worker) const;
  void multiply(Index first, Index count, Worker& worker) const;
  void add_transposed(Index first, Index count, Worker& worker, bool squared) const;

  Rows rows_;
  bool by_row_ = false;
  Index classes_ = 1, stride_ = 1;
  Team& team_;
  std::optional<PanelReader> reader_;
  std::vector<Variable> variables_;  // Those with few indicators come first.
  std::size_t first_many_ = 0;
  // Coefficients and sums are held in slots of stride() entries: the panel's columns first, the intercept
  // last.
  Index strips_ = 0, slots_ = 0;
  std::vector<Index> slot_of_;
  Buffer<double> coef_, sums_;
  Index block_rows_ = kMostPanelRows, chunk_rows_ = 0;
  std::vector<Worker> workers_;
};

// A typical value of each dense feature among the rows of positive weight, and zero for the others.
Vector typical_values(const Rows& rows);

}  // namespace fastls::glm
