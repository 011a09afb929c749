"""Scripts that run the real code through a fault or a race, and check how each ends."""
