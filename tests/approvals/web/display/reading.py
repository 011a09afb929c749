"""Read the renderer's HTML back, as a browser would."""

from html.parser import HTMLParser

from approvals import plans
from approvals.models import Plan
from approvals.web import display
from effects import canonical


class Element:
    def __init__(self, tag, attributes=()):
        self.tag, self.attributes, self.children = tag, dict(attributes), []

    @property
    def text(self):
        return "".join(each if isinstance(each, str) else each.text for each in self.children)

    def all(self, *tags):
        for child in self.children:
            if isinstance(child, Element):
                if child.tag in tags or not tags:
                    yield child
                yield from child.all(*tags)

    def texts(self, *tags):
        return [each.text.strip() for each in self.all(*tags)]


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Element("")]

    def handle_starttag(self, tag, attrs):
        self.open[-1].children.append(element := Element(tag, attrs))
        self.open.append(element)

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag

    def handle_data(self, data):
        self.open[-1].children.append(data)

    def handle_comment(self, data):
        raise AssertionError("A value became a comment.")


def parsed(html):
    parser = _Parser()
    parser.feed(html)
    parser.close()
    (root,) = parser.open
    return root


def unsaved(arguments, facts=(), action="tool"):
    text = plans.freeze(plans.PlanDocument(action, "1", arguments, {}, dict(facts)))
    return Plan(canonical=text, digest=canonical.digest(text), action=action, version="1")


def drawn(arguments, facts=(), action="tool"):
    return parsed(display.contents(unsaved(arguments, facts, action)).arguments)
