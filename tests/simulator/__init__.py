"""A seeded simulator that drives the real ledger, admission and recovery code.

A seed picks a `mix`. In a `simulation` the `people` and `senders` act on the product, which
reaches a `provider` over a `network`, while the `scheduler` and the `world` interleave and disturb
them. The `checker` judges the `history`, and the `mutants` show that it can fail. Histories of
sequences add `sequence_people` and `backups`, and the checker's rules in `sequences`.
"""
