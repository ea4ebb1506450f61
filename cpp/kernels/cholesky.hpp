// The float64 Cholesky solver without pivoting, for linear fits, ALS and folding-in. Pivoting and
// double-double are in solve/factor.hpp, and one fit a lane in batched/. Matrices are row-major, with rows
// `stride` apart, and only their upper triangle is read.
#pragma once

#include "kernels/panel.hpp"
#include "runtime/team.hpp"

namespace fastls {

// Overwrites the n × n matrix A with R, where A = RᵀR. Returns false if A is not positive definite.
bool cholesky(double* a, Index n, Index stride);

// The same on the Gram kernel, for any size. The storage must be finite, and extend to whole strips both
// ways. A column whose pivot is not above least[j] is set aside: its row of R is zero, and its diagonal entry
// holds that pivot. Returns those columns.
std::vector<Index> blocked_cholesky(double* a, Index n, Index stride, const double* least, Team& team);

// Overwrites each of `count` right-hand sides b, n long and `b_stride` apart, with (RᵀR)⁻¹ b.
void cholesky_solve(const double* r, Index n, Index stride, double* b, Index count = 1, Index b_stride = 0);

// The same with R⁻ᵀ b.
void solve_transposed(const double* r, Index n, Index stride, double* b, Index count, Index b_stride);

}  // namespace fastls
