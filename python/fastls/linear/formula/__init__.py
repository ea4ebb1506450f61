"""From a formula and a frame to the columns that kernels read."""
