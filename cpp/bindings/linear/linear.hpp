// Conversions that the bindings of all linear fits share.
#pragma once

#include "bindings/arrays.hpp"
#include "linear/methods/fit.hpp"

namespace fastls::bindings {

// `y` may be None for no targets, and `weights` None for equal ones.
Rows to_rows(py::handle x, py::handle y, py::handle weights);

// Python never changes a Moments, so kernels read one in place, on any thread.
inline void require_filled(const Moments& moments) {
  require(moments.rows > 0 && moments.features > 0, "the moments hold no rows or no features");
}

inline void require_columns(const Rows& rows, const Moments& moments) {
  require(rows.count() > 0 && rows.x.cols == moments.features && rows.y.cols == moments.targets,
          "the rows must have the columns of the moments");
}

// One alpha for each of k targets, from a float or an array of k.
std::vector<double> to_alphas(py::handle alpha, Index k);

// See Solution and RowsFit in core.pyi.
py::dict from_solution(const Solution& solution);
py::dict from_fit(Fit fit);

// Double-double values as an array of their first halves and one of their second.
py::tuple from_halves(const std::vector<DoubleDouble>& values);

}  // namespace fastls::bindings
