"""A small site that uses the frame, apart from the product's own pages."""

from datetime import UTC, datetime, timedelta

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.template import RequestContext, Template
from django.urls import include, path
from django.utils import timezone

from approvals.web import accounts
from effects.templatetags.counterfoil import STATUS_TONES
from effects.web.roles import Role, public, role_required

SAMPLE = """{% extends "effects/base.html" %}{% load counterfoil %}
{% block title %}Sample{% endblock %}
{% block content %}
  <h1>{{ name|untrusted }}</h1>
  <p id="moment">{{ moment|when }}</p>
  <p id="deadline">{{ deadline|time_left }}</p>
  <p>{% for status in statuses %}{% status_badge status %} {% endfor %}</p>
  <table>
    <thead><tr><th>Name</th><th>Amount</th></tr></thead>
    <tbody><tr>
      <th scope="row">{{ name|untrusted }}</th>
      <td data-label="Amount">{{ 9223372036854775807|money:"EUR" }}</td>
    </tr></tbody>
  </table>
  <form class="card">{% form_fields form %}</form>
  <button hx-get="/fragment/" hx-target="#answer">Refresh</button>
  <button hx-post="/fragment/" hx-target="#answer">Save</button>
  <div id="answer"></div>
{% endblock %}"""


class SampleForm(forms.Form):
    reason = forms.CharField(help_text="Say why.")
    stopped = forms.BooleanField()
    scope = forms.ChoiceField(choices=[("one", "One"), ("all", "All")], widget=forms.RadioSelect)
    digest = forms.CharField(widget=forms.HiddenInput)


@role_required()
def sample(request):
    messages.warning(request, "Mind the gap.", fail_silently=True)
    context = {
        "name": "W" * 200 + "\u202e",
        "moment": datetime(2030, 1, 2, 3, 4, tzinfo=UTC),
        "deadline": timezone.now() + timedelta(hours=2, minutes=30, seconds=50),
        "statuses": STATUS_TONES,
        "form": SampleForm({}),
    }
    return HttpResponse(Template(SAMPLE).render(RequestContext(request, context)))


def answer(request):
    return HttpResponse(f"Answered {request.method}")


@public
def broken(request):
    raise RuntimeError("a secret detail")


approvals = [
    path("accounts/login/", accounts.sign_in, name="login"),
    path("accounts/logout/", accounts.sign_out, name="logout"),
    path("accounts/password/", accounts.change_password, name="password_change"),
    path("", role_required(Role.APPROVER)(sample), name="inbox"),
    path("audit/", role_required(Role.AUDITOR, Role.ADMIN)(sample), name="audit"),
]
urlpatterns = [
    path("", include((approvals, "approvals"))),
    path("sample/", sample),
    path("fragment/", role_required()(answer)),
    path("broken/", broken),
]
handler400 = "effects.web.errors.bad_request"
handler404 = "effects.web.errors.not_found"
handler500 = "effects.web.errors.server_error"
