import pytest

from approvals.lifecycle import propose
from approvals.models import Plan
from tests.approvals.web.reading import can_approve, words


def submit(client, plan, step="confirm", **typed):
    """Send the whole form back as a browser would, with these fields edited."""
    url = plan.get_absolute_url() + "amend/"
    shown = {field.name: field.value() for field in client.get(url).context["form"]}
    fields = {
        f"argument-{name}": text.replace("\r\n", "\n").replace("\n", "\r\n")
        for name, text in (shown | typed).items()
    }
    return client.post(url, {**fields, "digest": plan.digest, "step": step})


def confirm(client, preview):
    """Press the button of a preview."""
    form = preview.context["form"].data.dict()
    shown = {"step": "confirm", "previewed": preview.context["amendment"].new.digest}
    return client.post(preview.request["PATH_INFO"], form | shown)


def amended():
    return Plan.objects.get(predecessor__isnull=False).document.arguments


def test_the_difference_comes_first_and_the_new_plan_needs_someone_else(gateway, approver):
    plan = gateway.propose(amount_minor=600_000)
    text = words(submit(approver, plan, "review", amount_minor="60,000.00"))
    assert "Before: EUR 6,000.00 600000 minor units" in text
    assert "After: EUR 60,000.00 6000000 minor units" in text
    assert Plan.objects.count() == 1

    page = approver.get(submit(approver, plan, amount_minor="60000").url)
    assert gateway.status(plan) == "superseded"
    assert not can_approve(page)
    assert "You amended this plan, so someone else must approve it." in words(page)
    assert "What approver changed in the earlier plan" in words(page)
    assert "Open the amended plan" in words(approver.get(plan.get_absolute_url()))


@pytest.mark.parametrize("typed", ["13,500.00", "13 500,00", "13500", " EUR 13.500,00 "])
def test_money_is_read_as_people_type_it(gateway, approver, typed):
    submit(approver, gateway.propose(), amount_minor=typed)
    assert amended()["amount_minor"] == 1_350_000


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ({"amount_minor": "13,500"}, "Did you mean"),
        ({"amount_minor": "0"}, "Amount must be at least EUR 0.01."),
        ({"amount_minor": "12500"}, "Nothing would change"),
        ({"currency": "euro"}, "is not a currency code"),
        ({"payee": ""}, "must name the payee"),
        ({"payee": "a\x00"}, "Null characters"),
    ],
)
def test_a_value_that_cannot_be_used_is_explained(gateway, approver, typed, advice):
    response = submit(approver, gateway.propose(), **typed)
    assert response.status_code == 422
    assert advice in words(response)
    assert Plan.objects.count() == 1


def test_an_untouched_amount_is_kept_though_it_would_be_ambiguous_if_typed(gateway, approver):
    submit(approver, gateway.propose(amount_minor=2000, currency="KWD"), payee="SUP-1")
    assert amended() == {"amount_minor": 2000, "currency": "KWD", "payee": "SUP-1"}


def test_another_currency_keeps_the_figure_that_was_shown(gateway, approver):
    submit(approver, gateway.propose(), currency="JPY")
    assert amended()["amount_minor"] == 12_500


def test_untouched_fields_keep_their_exact_values(letter, approver):
    extra = {"n": 2**70, "x": 1.0, "text": "a\r\n"}
    plan = letter(body="\n one\r\ntwo\rthree\n", subject="  \u200b ", memo="", extra=extra)
    submit(approver, plan, copies="2")
    assert Plan.objects.get(predecessor=plan).canonical == plan.canonical.replace(
        '"copies":1', '"copies":2'
    )


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("body", "one\nthree", "one\nthree"),
        ("subject", "a\nc", "a\r\nc"),
        ("memo", "", None),
        ("urgent", "true", True),
        ("speed", '"fast"', "fast"),
        ("extra", '\ufeff{"lines":\n [1, "1"]}', {"lines": [1, "1"]}),
    ],
)
def test_each_kind_of_field_can_be_edited(letter, approver, name, typed, value):
    submit(approver, letter(body="one\ntwo", subject="a\r\nb", memo="x"), **{name: typed})
    assert amended()[name] == value


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ({"copies": "1,000"}, "Enter a whole number"),
        ({"copies": "2.0"}, "Copies must be a whole number"),
        ({"extra": '{"a": 1'}, "is not JSON"),
        ({"extra": '{"a": 1, "a": 2}'}, "more than once"),
    ],
)
def test_a_mistake_in_a_number_or_in_json_is_named(letter, approver, typed, advice):
    assert advice in words(submit(approver, letter(body="x"), **typed))


def test_a_plan_that_moved_on_is_not_amended_and_the_edit_is_kept(gateway, approver):
    plan = gateway.propose()
    propose.withdraw(gateway.agent, "one")
    response = submit(approver, plan, amount_minor="777.70")
    assert response.status_code == 409
    assert "it is withdrawn" in words(response)
    assert 'value="777.70"' in response.text


def test_a_destination_that_cannot_be_read_changes_nothing(gateway, approver):
    plan = gateway.propose()
    gateway.transfer.read = lambda arguments: 1 / 0
    assert "could not be read" in words(submit(approver, plan, amount_minor="7000"))
    assert gateway.status(plan) == "awaiting_approval"
