"""From the arguments of a call to the rows that count: in memory, in Dask chunks, or already summed."""
