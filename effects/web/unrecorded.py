"""Keeps a form that arrived after its session had ended, or with an outdated CSRF token.

The form waits in the session until its author opens its page again. That page says that nothing
was recorded, and offers the form back. Nothing is sent again without a click.
"""

from dataclasses import dataclass
from urllib.parse import urlsplit

from django.core import signing
from django.http import HttpRequest
from django.utils.datastructures import MultiValueDict
from django_htmx.middleware import HtmxDetails

#: The hidden field that names, under a signature, the person to whom a form was shown.
AUTHOR_FIELD = "form_author"
#: Marks a form that nobody submitted. counterfoil.js sends it as it leaves for the sign-in page.
DRAFT_FIELD = "form_draft"
# One for each tab that a person is likely to have typed in.
MAX_FORMS = 5

_SESSION_KEY = "counterfoil_unrecorded"
_OWN_FIELDS = ("csrfmiddlewaretoken", AUTHOR_FIELD, DRAFT_FIELD)
_PASSKEY_FIELDS = ("assertion", "answer")


@dataclass(frozen=True)
class Form:
    author: str
    action: str
    fields: dict[str, list[str]]
    submitted: bool
    complete: bool  # False if it held a password, a passkey's answer or a file.

    @property
    def data(self) -> MultiValueDict[str, str]:
        return MultiValueDict(self.fields)


def sign_author(request: HttpRequest) -> str:
    return signing.Signer(salt=__name__).sign(str(request.user.pk))


def is_draft(request: HttpRequest) -> bool:
    return request.method == "POST" and DRAFT_FIELD in request.POST


def keep(request: HttpRequest, page: str) -> bool:
    """Keep the posted form for the page at this URL. Return False if its author is not known."""
    try:
        author = signing.Signer(salt=__name__).unsign(request.POST.get(AUTHOR_FIELD, ""))
    except signing.BadSignature:
        return False
    # This loads the user, which empties a session that a new password has ended. So it is first.
    if request.user.is_authenticated and str(request.user.pk) != author:
        return False
    posted = {name: values for name, values in request.POST.lists() if name not in _OWN_FIELDS}
    fields = {name: values for name, values in posted.items() if not _is_secret(name)}
    left_out = request.FILES or any(any(posted[name]) for name in posted.keys() - fields.keys())
    form = Form(author, request.get_full_path(), fields, not is_draft(request), not left_out)
    forms = request.session.get(_SESSION_KEY, {}) | {urlsplit(page).path: vars(form)}
    request.session[_SESSION_KEY] = dict(list(forms.items())[-MAX_FORMS:])
    return True


def take(request: HttpRequest) -> Form | None:
    """Remove and return the form that is kept for this page. Other people's forms are dropped."""
    if request.method != "GET" or HtmxDetails(request):
        return None
    forms = request.session.get(_SESSION_KEY, {})
    own = {path: form for path, form in forms.items() if form["author"] == str(request.user.pk)}
    found = own.pop(urlsplit(request.get_full_path()).path, None)
    if own != forms:
        request.session[_SESSION_KEY] = own
    return Form(**found) if found else None


def _is_secret(name: str) -> bool:
    return "password" in name.lower() or name in _PASSKEY_FIELDS
