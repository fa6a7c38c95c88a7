"""Planning tasks: on grids, on pictures of terrain, in the plane and on a graph of links."""
