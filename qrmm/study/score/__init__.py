"""Stage 4: the scores that all analyses read, from the fitted models or from elsewhere."""
