"""Stage 5: from stored scores to findings and a verdict. `catalogue` lists the analyses."""
