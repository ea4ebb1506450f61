#pragma once

#include "runtime/table.hpp"

namespace fastls {

// out = X · coef + intercept, where coef is x.cols × k and out is x.rows × k, both row-major. Throws
// NotFinite if any result is not finite, as it is for every row that holds a NaN or an infinity.
void predict(const Table& x, const double* coef, const double* intercept, Index k, double* out);

// The same with no intercept.
void multiply(const Table& x, const double* right, Index k, double* out);

}  // namespace fastls
