"""Planning on grids."""
