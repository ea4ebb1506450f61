// Absorbed factors, as the bindings of least squares and of generalised linear models take them.
#pragma once

#include "bindings/arrays.hpp"
#include "linear/effects/factors.hpp"

namespace fastls::bindings {

// From a list of (codes, levels), or of (codes, levels, slopes, constant) where the slopes are a list of
// columns. The codes are contiguous int32. The factors view the arrays, which the caller keeps alive.
std::vector<effects::Factor> to_factors(py::handle given, Index rows);

}  // namespace fastls::bindings
