"""The filters with which `approvals/plan/_attachments.html` needs nothing but the plan."""

from django import template

from approvals.web.plan import attachments

register = template.Library()
register.filter("listed_attachments", attachments.listed)
register.filter("shown_attachments", attachments.shown)
