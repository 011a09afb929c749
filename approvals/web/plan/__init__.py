"""The plan page, and the page that amends a plan."""
