"""Ending a person's sessions, and lifting their lock-out."""

from importlib import import_module

from django.apps import apps
from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.sessions.backends.db import SessionStore
from django.utils import timezone

from approvals.models import Nonce


def end_all(person: User) -> None:
    """Delete the person's sessions, and the passkey challenges that they have not answered."""
    Nonce.objects.filter(person=person).delete()
    store = import_module(settings.SESSION_ENGINE).SessionStore()
    if not isinstance(store, SessionStore):
        return  # Only sessions in the database can be listed.
    key = person._meta.pk.value_to_string(person)
    live = store.model.objects.filter(expire_date__gt=timezone.now())
    for session_key, data in live.values_list("session_key", "session_data").iterator(100):
        if store.decode(data).get(SESSION_KEY) == key:
            store.delete(session_key)


def lift_lock_out(person: User) -> None:
    """Forget the failed sign-ins under the person's name, from every address."""
    if apps.is_installed("axes"):  # A host project need not use it.
        from axes.utils import reset

        reset(username=person.get_username())
