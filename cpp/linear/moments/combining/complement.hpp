// The level that a fit without a penalty left out, put back into its moments.
#pragma once

#include "linear/moments/moments.hpp"

namespace fastls {

// With a new feature at `first`: one less the sum of the `count` features that stood from there on.
Moments with_complement(const Moments& moments, Index first, Index count);

}  // namespace fastls
