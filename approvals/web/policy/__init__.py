"""The policy pages: reading it, editing it as text or in forms, and trying a plan."""
