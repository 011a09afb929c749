"""Evidence: signed checkpoints, bundles, and the checks that an auditor runs on them."""
