"""The operator's side, shared by the desk's pages and the `ledger` command."""
