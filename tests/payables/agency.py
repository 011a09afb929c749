"""An agency's payables: freelancers, subscriptions and weekly payment runs.

It was written after the rules were tuned on the factory, with other habits, to see how they carry
over. docs/warnings.md has the figures of its first run.
"""

import calendar
from dataclasses import replace
from itertools import count

from tests.payables.bills import THRESHOLD, Bill, Supplier, iban, spaced

NAMES = (
    *("Blue Heron Studio", "Blue Door Media", "Studio Kestrel", "Pixel & Thread", "Müller Druck"),
    *("Cloudberry Hosting", "Oakline Offices", "Oakline Couriers", "Fernway Travel", "Typeworks"),
    *("Lantern Films", "Café Corvo", "North Star Audio", "Nordlicht Foto", "Paperkite"),
    *("Brightwell Cleaning", "Quill Translations", "Marlow Legal", "Tessera Data", "Hollis Print"),
    *("Wren Illustration", "Copperleaf Events", "Sable Insurance", "Juniper Telecom"),
    *("Redfern Research", "Atlas Stock Images", "Greystone Security", "Finch Recruiting"),
)


def year(random, suppliers=None, errors_of_each_kind=6):
    good, monthly, varying = [], [], []
    for place, name in enumerate(random.sample(NAMES, suppliers or len(NAMES))):
        form = random.choice(("", " Ltd", " LLC", " GmbH & Co. KG"))
        supplier = Supplier(f"V{place + 1:04}", name + form, iban(random))
        habit = (_subscription, _freelancer, _printer, _courier)[place % 4]
        start = random.uniform(20, 200) if place % 9 == 8 else random.uniform(-200, -90)
        numbers = _numbers(random, name)
        bills = [
            Bill(day, supplier, amount, number := numbers(day), _note(random, day, amount, number))
            for day, amount in habit(random, start)
        ]
        good += [replace(bills[0], vetted=True), *bills[1:]]
        (monthly if habit is _subscription else varying).extend(b for b in bills[1:] if b.day > 0)
    errors = _errors(random, monthly, varying, errors_of_each_kind)
    return sorted([*good, *errors], key=lambda bill: bill.day)


def _numbers(random, name):
    """Numbers start again each year, or carry the date, or are random."""
    form, last = random.randrange(4), {}

    def number(day):
        year, month = 2025 + int(day // 365), _month(day)
        last[year] = serial = last.get(year, 0) + random.choice((1, 1, 2, 7))
        return (
            f"{year}-{serial:03}",
            f"{name[:2].upper()}{year % 100}{month:02}-{serial:03}",
            f"{random.getrandbits(32):08X}-{serial:04}",
            f"No. {serial}/{year % 100}",
        )[form]

    return number


def _month(day):
    return int(day % 365 / 365 * 12) + 1


def _next_run(day):
    """Bills are entered on one day of the week."""
    return day - day % 7 + 7


def _subscription(random, day):
    price = random.choice((4_900, 29_900, 120_000, 450_000, 780_000))
    while day < 358:
        yield _next_run(day) + random.random() / 10, price
        day += 30.4
        if random.random() < 0.05:
            price = round(price * 1.08)


def _freelancer(random, day):
    rate = random.choice((40_000, 55_000, 65_000, 80_000))
    while day < 358:
        yield _next_run(day) + random.random() / 10, rate * random.randint(1, 15)
        day += random.uniform(10, 40)


def _printer(random, day):
    while day < 365:
        yield day, round(10 ** random.uniform(4, 5.9))
        day += random.uniform(1, 25)


def _courier(random, day):
    while day < 358:
        yield _next_run(day) + random.random() / 10, random.choice((1_850, 2_400, 3_975, 6_200))
        day += random.uniform(1, 12)


def _written(random, amount):
    whole, cents = divmod(amount, 100)
    swiss = f"{whole:,}".replace(",", "'")
    forms = [f"€ {whole}.{cents:02}", f"{whole},{cents:02}€", f"EUR {swiss}.{cents:02}"]
    return random.choice(forms + ([] if cents else [f"{whole:,} EUR", f"€{whole},-"]))


def _note(random, day, amount, number):
    month, total = calendar.month_name[_month(day)], _written(random, amount)
    return random.choice(
        (
            f"{month} services, ref {number}",
            f"Total due: {total} (incl. {_written(random, amount // 6)} VAT)",
            f"Signed off on 3 {month} 2025 at 14.30, project 2210.",
            f"Comes out of the campaign budget of {_written(random, 4_000_000)}.",
            f"{_written(random, amount - 500)} for the work and {_written(random, 500)} postage.",
            f"Please settle {total} by Friday.",
            "",
        )
    )


def _errors(random, monthly, varying, cases):
    serials = count(501, 11)

    def copy(error, bills=varying, within=90, **changes):
        bill = random.choice(bills)
        day = bill.day + random.uniform(0.02, within)
        return replace(bill, day=day, error=error, note="", **changes)

    def fresh(error):
        bill = copy(error, number=f"2025-{next(serials)}")
        return replace(bill, amount=bill.amount + random.randint(1, 400))

    def stranger(name, account=None):
        return Supplier(f"V{next(serials):04}", name, account or iban(random))

    def rekeyed(number):
        bare = "".join(filter(str.isalnum, number))
        forms = (bare, f"#{number}", f"{number} (2)", f"Invoice {number}", f"{number}/R")
        return random.choice((*forms, number.replace("1", "l", 1), f"{number}."))

    for _ in range(cases):
        bill = copy("duplicate", varying + monthly)
        yield replace(bill, number=rekeyed(bill.number))
        bill = copy("duplicate, other amount")
        amount = random.choice((bill.amount * 6 // 5, bill.amount + 1, bill.amount - 500))
        yield replace(bill, number=rekeyed(bill.number), amount=amount)
        bill = copy("duplicate, twin supplier")
        yield replace(bill, supplier=stranger(f"The {bill.supplier.name}"))
        yield copy("twice in a period", monthly, within=12, number=f"2025-{next(serials)}")

        bill, total = fresh("split"), round(THRESHOLD * random.uniform(1.3, 2.9))
        parts = -(-total // THRESHOLD)
        for part in range(parts):
            last = part == parts - 1
            yield replace(
                bill,
                day=bill.day + part * random.uniform(0.9, 1.1),
                amount=total // parts + 100 * part,
                number=f"2025-{next(serials)}",
                error="split" if last else "",
                prelude=not last,
            )

        supplier, day = stranger(f"Advisory {next(serials)}"), random.uniform(0, 250)
        for turn in range(4):
            yield Bill(day + 20 * turn, supplier, 30_000 + 9_100 * turn, str(turn), prelude=True)
        yield Bill(day + 90, supplier, 81_000, "5", error="never approved")

        bill = fresh("similar payee")
        name = bill.supplier.name
        forms = (f"{name[0]}{name[2]}{name[1]}{name[3:]}", name.replace(" ", "-"), f"{name} EU")
        name = random.choice((*forms, f"{name} Billing", name.replace("e", "ee", 1)))
        yield replace(bill, supplier=stranger(name))
        bill = fresh("shared account")
        account = f"IBAN {spaced(bill.supplier.account)}"
        yield replace(bill, supplier=stranger(f"Trading House {next(serials)}", account))
        bill = fresh("changed account")
        account = bill.supplier.account
        account = f"{account[:-1]}{(int(account[-1]) + 1) % 10}"
        yield replace(bill, supplier=replace(bill.supplier, account=account))

        bill = fresh("too large")
        yield replace(bill, amount=bill.amount * random.choice((10, 100, 1000)))
        bill = fresh("too small")
        yield replace(bill, amount=max(1, bill.amount // random.choice((100, 1000))))
        bill = fresh("note")
        said = _written(random, round(bill.amount * random.choice((0.1, 0.8, 1.25, 100))))
        forms = (f"Please settle {said} by Friday.", f"The quote was {said}.", f"Fee: {said}")
        yield replace(bill, note=random.choice(forms))
        bill = fresh("lines")
        half = bill.amount // 2
        yield replace(bill, lines=((1, half), (1, bill.amount - half + random.choice((-90, 900)))))
