"""One TOML file per backend."""
