"""Where circuits run. `config.resolve_backend` turns a name or a file into a backend."""
