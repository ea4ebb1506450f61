// The inverse of a positive definite matrix of float or double, in place and in n³ operations. It goes in
// steps, between which the caller can show progress.
#pragma once

#include <vector>

#include "runtime/team.hpp"

namespace fastls::factorization {

// Overwrites the upper triangle of the small, row-major k × k matrix A = RᵀR with R, and returns R⁻¹.
std::vector<double> inverse_root(std::vector<double>& a, Index k, Team& team);

// A whole number of the kernel's panels on every instruction set.
inline constexpr Index kPivotStep = 48;

// Eliminates the next block of pivots of the row-major n × n matrix, from pivot `first` on, and returns the
// next step's `first`, a multiple of kPivotStep. Start at 0, with the upper triangle filled. Once the result
// is n, `a` is the whole inverse.
template <class T>
Index invert_step(T* a, Index n, Index first);

}  // namespace fastls::factorization
