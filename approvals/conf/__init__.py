"""The gateway's Django settings, with their defaults. docs/settings.md explains each."""

from effects import conf


class Settings(conf.Settings):
    # These two have no default. A system check says so if they are missing.
    URL: str
    INSTALLATION_ID: str

    AUDIT_KEY: str = ""
    RATE_PER_MINUTE: int = 6000
    MAX_WAITING: int = 1000
    FILE_QUOTA_MB: int = 256
    MAX_WAITERS: int = 200
    MAX_READS: int = 128
    # A shorter time leaves less history unsigned, but makes more checkpoints to keep and check.
    CHECKPOINT_SECONDS: int = 900
    RECONCILE_SECONDS: int = 0
    # Long enough for a bank to book on Monday what it was sent on Friday.
    RECONCILE_MARGIN_DAYS: int = 3
    SENDS_MAIL: bool = False
    SLACK_URL: str = ""
    WEBHOOK_URL: str = ""
    WEBHOOK_SECRET: str = ""


settings = Settings()
