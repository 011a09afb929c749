"""A person's passkeys, and the challenges that they sign."""

from django.urls import path

from approvals.views import challenges, passkeys

urlpatterns = [
    path("accounts/passkeys/", passkeys.listing, name="passkeys"),
    path("accounts/passkeys/challenge/", challenges.to_add, name="passkey_add_challenge"),
    path("accounts/passkeys/create/", passkeys.create, name="passkey_create"),
    path("accounts/passkeys/<int:key>/rename/", passkeys.rename, name="passkey_rename"),
    path("accounts/passkeys/<int:key>/remove/", passkeys.remove, name="passkey_remove"),
    path(
        "accounts/passkeys/<int:key>/remove/challenge/",
        challenges.to_remove,
        name="passkey_remove_challenge",
    ),
    path("plans/challenge/", challenges.to_approve_several, name="batch_challenge"),
    path("plans/<agent>/<operation_id>/challenge/", challenges.to_decide, name="plan_challenge"),
]
