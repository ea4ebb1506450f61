// The columns of D, the design of the effects, and the passes over the rows that multiply by them.
//
// A factor has a term for its constant and one for each slope. Within each level they are made orthogonal
// under the weights, so that a factor's own block of DᵀWD is diagonal.
#pragma once

#include <array>

#include "kernels/sparse/matrix.hpp"
#include "linear/effects/factors.hpp"

namespace fastls::effects {

// Row i of D has values[i], or 1 if there are no values, in column first + codes[i].
struct Term {
  const std::int32_t* codes;
  Index factor, levels, first;
  Buffer<double> values;
  std::vector<double> squares;  // The diagonal of DᵀWD. The values are zero in a level where it is.
};

// Fills in the values and the squares of a factor's terms. Returns Absorber::level_bases.
std::vector<double> orthogonalise(const Factor& factor, Term* terms, Index rows, const double* weights,
                                  Team& team);

// Columns are taken kBlock at a time. Their parameters or sums are a row-major Block, with a row for each
// column of D, and each has a lane of the Lanes.
using Block = Buffer<double>;
using Lanes = std::array<double, kBlock>;

// Up to kBlock columns of all rows, column-major.
struct Columns {
  double* values;
  Index count;
};

class Passes {
 public:
  // The terms must outlive this. Their values may change.
  Passes(const std::vector<Term>& terms, Index rows, Team& team);

  enum class Sums { none, rounded, compensated };
  struct Swept {
    Block sums;                // DᵀWz.
    Lanes total{}, squares{};  // Σ w z and Σ w z².
    Lanes largest{};           // Of |z| where w is positive.
  };

  // z ← z − D · effects, and the sums of that. Before each stretch of rows, fill(first, count) may write it.
  // Empty effects are zeros. With no values, z starts as zeros and is not stored.
  Swept sweep(Columns z, const Block& effects, const double* weights, Sums wanted, Team& team,
              const std::function<void(Index, Index)>& fill = {}) const;

 private:
  // The rows are cut into parts, each of which sums into a table of the levels that it may meet.
  struct Span {
    Index lowest = 0, count = 0;
  };

  const std::vector<Term>& terms_;
  Index rows_, part_rows_;
  std::vector<std::vector<Span>> spans_;  // By part and term.
};

}  // namespace fastls::effects
