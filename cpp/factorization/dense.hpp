// A dense product that, unlike BLAS's, gives a row the same bits on any number of threads and in any batch.
#pragma once

#include "runtime/index.hpp"

namespace fastls::factorization {

// out = left · right, for row-major matrices of float or double: rows × depth, and depth × width.
template <class T>
void multiply_matrices(const T* left, const T* right, Index rows, Index depth, Index width, T* out);

}  // namespace fastls::factorization
