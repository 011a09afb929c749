"""The pages on which operators reconcile a period, and auditors read how that went."""
