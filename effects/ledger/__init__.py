"""The only writer of operation state. Each public function here is one commit.

`transaction` locks operations and writes their changes. `claims` records and claims them,
`outcomes` records what a sender saw, `answers` what a probe or a fence said, and `resolutions`
what an operator found. `restores` marks as in doubt whatever a backup may have missed.
"""
