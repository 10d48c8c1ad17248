"""Action sets, which define the links that can be played together, and their solvers."""
