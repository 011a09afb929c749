"""The only writer of operation state. Each public function here is one commit.

`book` opens operations under their locks and holds the table of legal moves. `claims` records
and claims them, `outcomes` writes what a sender saw, `answers` what a probe or a fence said, and
`resolutions` what an operator found. `restores` and `forgotten` put in doubt what a backup lacks.
"""
