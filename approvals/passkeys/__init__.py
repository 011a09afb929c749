"""Passkeys: enrolling them, signing decisions with them, and checking what they signed."""
