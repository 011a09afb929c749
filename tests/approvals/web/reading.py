"""Reading pages as a person does, and pressing their buttons."""

import html
import re

from django.utils.html import strip_tags


def words(response):
    return " ".join(html.unescape(strip_tags(response.text)).split())


def warnings(response):
    return re.findall(r'data-warning="(\w+)"', response.text)


def can_approve(response):
    return 'value="approve"' in response.text


def decide(client, plan, decision="approve", **fields):
    fields = {"decision": decision, "digest": plan.digest, **fields}
    return client.post(plan.get_absolute_url(), fields)
