"""What administrators change: people, agents, stand-ins and passkeys; and policy previews."""
