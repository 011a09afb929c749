"""Fills in a page's forms over HTTP, as a browser without JavaScript would."""

from html.parser import HTMLParser
from typing import NamedTuple


class Browser:
    def __init__(self, http, agent):
        self.http, self.agent = http, agent

    def approve(self, operation_id):
        self.submit(f"/plans/{self.agent}/{operation_id}/", decision="approve")

    def submit(self, path, **entries):
        """Open a page, and post the form that takes these entries, with its hidden values."""
        page = self.http.get(path).raise_for_status()
        forms = [form for form in Page(page.text).forms if form.controls.issuperset(entries)]
        assert forms, f"{page.url} has no form for {list(entries)}."
        address = page.url.join(forms[0].action)
        self.http.post(address, data=forms[0].hidden | entries).raise_for_status()


class Form(NamedTuple):
    action: str
    controls: set
    hidden: dict


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.forms = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        if tag == "form":
            self.forms.append(Form(attributes.get("action", ""), set(), {}))
        elif tag in ("input", "button") and self.forms and (name := attributes.get("name")):
            self.forms[-1].controls.add(name)
            if attributes.get("type") == "hidden":
                self.forms[-1].hidden[name] = attributes.get("value", "")
