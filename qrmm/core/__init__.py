"""What every layer needs: errors, files, settings, progress, the parallel map, tables."""
