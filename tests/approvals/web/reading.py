"""Reading pages as a person does, and pressing their buttons."""

import html
import re

from django.utils.html import strip_tags


def words(response):
    return _words(response.text)


def part(response, name):
    """Read the element with this ID, as far as the next closing tag of a div."""
    return _words(re.search(f'<div id="{name}".*?</div>', response.text, re.DOTALL)[0])


def _words(markup):
    return " ".join(html.unescape(strip_tags(markup)).split())


def listed(response):
    return re.findall(r'data-plan="bot/(.+?)"', response.text)


def warnings(response):
    return re.findall(r'data-warning="(\w+)"', response.text)


def can_approve(response):
    return 'value="approve"' in response.text


def decide(client, plan, decision="approve", **fields):
    fields = {"decision": decision, "digest": plan.digest, **fields}
    return client.post(plan.get_absolute_url(), fields)
