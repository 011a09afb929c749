"""The files that agents upload and attach to plans."""
