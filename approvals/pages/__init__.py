"""What the inbox, the plan page and the overview show. The views only fetch and render it."""
