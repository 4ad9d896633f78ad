"""Tables that qrmm did not write: CSV, Parquet, NumPy and HDF5. Knows nothing of collisions."""
