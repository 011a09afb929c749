"""Telling people and systems what became of a plan, through a durable outbox."""
