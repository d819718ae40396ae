"""Running tests against boards: the pytest side, and one process a board around it."""
