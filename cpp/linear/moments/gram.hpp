// The passes that fill Moments::sums, which must be zero, in the scaling that the moments already have.
#pragma once

#include "linear/moments/moments.hpp"

namespace fastls {

// In float64, at the speed of memory or of the multipliers.
void add_gram(const Rows& rows, Moments& moments, Team& team);

// In double-double: about twelve times the arithmetic.
void add_exact_gram(const Rows& rows, Moments& moments, Team& team);

// In double-double, touching only the stored entries of a sparse X. Its columns' shifts must be zero.
void add_sparse_gram(const Rows& rows, Moments& moments, Team& team);

}  // namespace fastls
