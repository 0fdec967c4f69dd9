"""Pure functions and tables about hardware and grids."""
