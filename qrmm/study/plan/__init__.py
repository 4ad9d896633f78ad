"""Stage 2: decide which models are fitted on which events, and check all that can be checked."""
