"""Finding, locking, flashing and recovering boards."""
