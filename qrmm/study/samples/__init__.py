"""Stage 1: read a study's samples, check that they can be compared, and split them."""
