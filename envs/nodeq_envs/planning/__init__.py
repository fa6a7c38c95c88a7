"""Path planning on grids: the rules, map generators, map files and the environment."""
