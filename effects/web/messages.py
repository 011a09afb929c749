"""Shows a message on the next page."""

from django.contrib import messages
from django.http import HttpRequest

from effects.text import visible


def say(request: HttpRequest, level: int, text: str) -> None:
    # A host project may do without Django's messages. The page still shows the new state.
    messages.add_message(request, level, visible(text), fail_silently=True)
