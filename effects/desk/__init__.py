"""The operator's desk: the logic shared by its pages and the `ledger` command."""
