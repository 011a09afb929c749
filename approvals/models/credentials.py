"""Passkeys, their pending challenges, and single sign-on identities."""

from django.conf import settings
from django.db import models


class Passkey(models.Model):
    """A row alone proves nothing: `passkeys.trust` checks it against its seal and the history."""

    person = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+")
    name = models.CharField(max_length=64)
    credential_id = models.CharField(max_length=1364, unique=True)  # 1,023 bytes in base64url.
    public_key = models.TextField()
    rp_id = models.CharField(max_length=253)
    seal = models.CharField(max_length=128)
    sign_count = models.PositiveBigIntegerField(default=0)
    created_at = models.DateTimeField()
    last_used_at = models.DateTimeField(null=True)
    removed_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name


class Nonce(models.Model):
    """A statement that is waiting to be signed. The commit that acts on it deletes it."""

    person = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="+")
    challenge = models.CharField(max_length=43, db_index=True)  # The same throughout a batch.
    statement = models.JSONField()
    others = models.JSONField()
    expires_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"Nonce {self.pk}"


class CompanyIdentity(models.Model):
    """Who a person is at an OpenID Connect provider."""

    person = models.OneToOneField(
        settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+"
    )
    issuer = models.CharField(max_length=255)
    subject = models.CharField(max_length=255)

    class Meta:
        constraints = [
            models.UniqueConstraint(name="company_identity_once", fields=["issuer", "subject"])
        ]

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"
