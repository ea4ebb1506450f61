// The Cholesky solver of every linear fit, of ALS and of folding-in. Matrices are row-major, with rows
// `stride` apart, and only their upper triangle is read or written.
#pragma once

#include "runtime/index.hpp"

namespace fastls {

// Overwrites the n × n matrix A with R, where A = RᵀR. Returns false if A is not positive definite.
bool cholesky(double* a, Index n, Index stride);

// Overwrites each of `count` right-hand sides b, n long and `b_stride` apart, with (RᵀR)⁻¹ b.
void cholesky_solve(const double* r, Index n, Index stride, double* b, Index count = 1, Index b_stride = 0);

}  // namespace fastls
