"""The parts of the form that amends a plan."""
