"""Stage 3: fit each model, and keep what is made with it, so that a run can resume."""
