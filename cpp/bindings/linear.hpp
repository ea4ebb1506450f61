// Conversions that the bindings of all linear fits share.
#pragma once

#include "bindings/arrays.hpp"
#include "linear/solve/ladder.hpp"

namespace fastls::bindings {

// `y` may be None for no targets, and `weights` None for equal ones.
Rows to_rows(py::handle x, py::handle y, py::handle weights);

// Moments in Python are the plain tuple (sums, shift, scale, epsilon, weight_scale, rows, exact), where sums
// has the shape (p + 2, m, 2). Pickles hold it, so its layout is part of the stored format.
Moments to_moments(const py::tuple& state);
py::tuple from_moments(Moments moments);

// One alpha for each of k targets, from a float or an array of k.
std::vector<double> to_alphas(py::handle alpha, Index k);

// (coef, intercept, rss, rank): an array of p × k, and three lists of k.
py::tuple from_solution(const Solution& solution);

}  // namespace fastls::bindings
