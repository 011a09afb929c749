"""The audit trail: signed checkpoints, exported bundles, and the checks that verify them."""
