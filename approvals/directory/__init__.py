"""Who there is: `agents`, `people` and their `stand_ins`, and the `history` of each."""
