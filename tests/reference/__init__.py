"""Plain versions of the compiled kernels, for the tests to compare with."""
