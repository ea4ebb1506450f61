"""From a formula and a frame to the columns that kernels read, by one route.

1. `_syntax` and `_parsing` read the formula into terms, each a product of variables.
2. `_evaluation` computes each variable once, as numbers or as codes, from the columns of `_data`.
3. `_frame` chooses the rows.
4. `_coding` chooses levels and references on those rows.
5. `_design` crosses codes and multiplies numbers, for the fit and again for new rows.
"""
