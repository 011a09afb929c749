"""Notifications by mail, Slack and webhook, sent through a transactional outbox."""
