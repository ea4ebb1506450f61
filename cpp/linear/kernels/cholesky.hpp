// The float64 Cholesky solver without pivoting, for linear fits of full rank, ALS and folding-in. Pivoting
// and double-double are in solve/factor.hpp, and one fit a lane in batched/lane_solver.hpp. Matrices are
// row-major, with rows `stride` apart, and only their upper triangle is read or written.
#pragma once

#include "runtime/index.hpp"

namespace fastls {

// Overwrites the n × n matrix A with R, where A = RᵀR. Returns false if A is not positive definite.
bool cholesky(double* a, Index n, Index stride);

// Overwrites each of `count` right-hand sides b, n long and `b_stride` apart, with (RᵀR)⁻¹ b.
void cholesky_solve(const double* r, Index n, Index stride, double* b, Index count = 1, Index b_stride = 0);

}  // namespace fastls
