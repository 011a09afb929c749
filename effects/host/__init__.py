"""What a process needs from its host: wake-ups, proof that others are dead, log context."""
