"""Matrix factorization of ratings."""
