"""A factory's payables: suppliers of goods, and some regular bills. The rules were tuned on it."""

from dataclasses import replace
from itertools import count, product

from tests.payables.bills import THRESHOLD, Bill, Supplier, iban, spaced

PLACES = ("Northfield", "Baltic", "Alpine", "Riverside", "Meridian", "Harbour", "Summit", "Orion")
TRADES = ("Metals", "Logistics", "Packaging", "Tools", "Chemicals", "Electric", "Plastics")
FORMS = ("GmbH", "Ltd", "B.V.", "AG", "S.A.")
NUMBERINGS = ("INV-{}", "{}", "RE2025/{:05}", "A-{:06}")
HISTORY_DAYS = 150


def year(random, suppliers=36, errors_of_each_kind=6):
    names = [" ".join(each) for each in product(PLACES, TRADES)]
    random.shuffle(names)
    ids = (f"SUP-{number}" for number in count(100))
    good, regular, of_goods = [], [], []
    for place, name in enumerate(names[:suppliers]):
        supplier = Supplier(next(ids), f"{name} {random.choice(FORMS)}", iban(random))
        start = random.uniform(0, 250) if place % 12 == 11 else -HISTORY_DAYS
        bills = (_regular if place % 3 == 0 else _goods)(random, supplier, start)
        good += [replace(bills[0], vetted=True), *bills[1:]]
        (regular if place % 3 == 0 else of_goods).extend(b for b in bills[1:] if b.day > 0)
    planter = _Planter(random, ids, regular, of_goods)
    errors = [
        bill for plant in planter.kinds() for _ in range(errors_of_each_kind) for bill in plant()
    ]
    return sorted([*good, *errors], key=lambda bill: bill.day)


def _numbers(random):
    form, number, step = random.choice(NUMBERINGS), random.randrange(1000, 9000), random.random()
    while True:
        number += 1 if step < 0.4 else random.randint(1, 60)
        yield form.format(number)


def _regular(random, supplier, start):
    period, numbers = random.choice((7, 30.4, 30.4, 30.4, 91.3)), _numbers(random)
    amount = random.choice((random.randrange(5_000, 900_000), random.randint(1, 90) * 10_000))
    by_month, bills = period > 7 and random.random() < 0.5, []
    for turn in range(int((365 - start) / period)):
        day = start + turn * period + random.uniform(0, min(4, period / 5))
        month = int((start + turn * period) / 30.4 + 12.01)
        number = f"RENT-{2024 + month // 12}-{month % 12 + 1:02}" if by_month else next(numbers)
        bills.append(Bill(day, supplier, amount, number, _note(random, amount, number)))
    return bills


def _goods(random, supplier, day):
    usual, spread = 10 ** random.uniform(4.3, 6.1), random.choice((0.1, 0.25, 0.4, 0.6, 0.9))
    gap, numbers, bills = random.choice((4, 10, 14, 20, 30)), _numbers(random), []
    while day < 365:
        amount, number, lines = round(usual * random.lognormvariate(0, spread)), next(numbers), ()
        if random.random() < 0.3:
            quantity = random.randint(2, 9)
            price = amount // (quantity + 2)
            lines = ((quantity, price), (1, amount - quantity * price))
        account = spaced(supplier.account) if random.random() < 0.1 else supplier.account
        record = replace(supplier, account=account)
        bills.append(Bill(day, record, amount, number, _note(random, amount, number), lines))
        day += random.expovariate(1 / gap)
    return bills


def _written(random, amount):
    english = f"{amount / 100:,.2f}"
    german = english.translate(str.maketrans(",.", ".,"))
    forms = (f"EUR {english}", f"€{english}", f"{german} €", f"{german.replace('.', ' ')} EUR")
    return random.choice((*forms, f"{amount / 100:.2f} euros"))


def _note(random, amount, number):
    net = round(amount / 1.19)
    total, tax, unit = (_written(random, each) for each in (amount, amount - net, amount // 12))
    return random.choice(
        (
            "",
            f"Invoice {number}, due 15.03.2025.",
            f"Paying {total} for invoice {number}.",
            f"Net {_written(random, net)}, VAT 19% {tax}, total {total}.",
            f"12 boxes at {unit} each, delivered on 2025-02-03.",
            f"{_written(random, net)} plus 19% VAT. Order 4500012345, net 30 days.",
        )
    )


class _Planter:
    """Each kind of error is a method that returns the bills of one case."""

    def __init__(self, random, ids, regular, of_goods):
        self.random, self.ids, self.regular, self.of_goods = random, ids, regular, of_goods
        self.numbers = (f"X-{number}" for number in count(70_001, 137))

    def kinds(self):
        return [
            *(self.duplicate, self.other_amount, self.twin, self.twice, self.split),
            *(self.never_approved, self.similar, self.shared_account, self.changed_account),
            *(self.too_large, self.too_small, self.note, self.lines),
        ]

    def _again(self, bills, error, days=(0.01, 45), **changes):
        bill = self.random.choice(bills)
        day = bill.day + self.random.uniform(*days)
        return replace(bill, day=day, error=error, **{"note": "", "lines": (), **changes})

    def _new(self, error):
        bill = self._again(self.of_goods, error, number=next(self.numbers))
        return replace(bill, amount=round(bill.amount * self.random.uniform(0.8, 1.2)))

    def _respelled(self, number):
        digits = number[-4:]
        return self.random.choice(
            (
                number,
                number.lower().replace("-", " "),
                number.removeprefix("INV-"),
                f"{number[:-4]}0{digits}",
                f"{number}A",
                f"{number}-COPY",
                number.replace("0", "O"),
            )
        )

    def duplicate(self):
        bill = self._again(self.of_goods, "duplicate")
        number = bill.number
        swapped = f"{number[:-3]}{number[-2]}{number[-3]}{number[-1]}"
        number = swapped if self.random.random() < 0.2 else self._respelled(number)
        return [replace(bill, number=number)]

    def other_amount(self):
        bill = self._again(self.of_goods, "duplicate, other amount")
        amount = round(bill.amount * self.random.choice((1.19, 1 / 1.19, 1.002, 0.98)))
        return [replace(bill, amount=amount, number=self._respelled(bill.number))]

    def twin(self):
        bill = self._again(self.of_goods, "duplicate, twin supplier")
        name = bill.supplier.name.rpartition(" ")[0].upper()
        return [replace(bill, supplier=Supplier(next(self.ids), name, bill.supplier.account))]

    def twice(self):
        return [
            self._again(self.regular, "twice in a period", (0.01, 3), number=next(self.numbers))
        ]

    def split(self):
        first = self._new("")
        day, parts = first.day, []
        for _ in range(self.random.choice((2, 3, 3, 4))):
            amount = round(THRESHOLD * self.random.uniform(0.82, 0.999))
            day += self.random.uniform(0, 1)
            parts.append(replace(first, day=day, amount=amount, number=next(self.numbers)))
        return [
            *(replace(each, prelude=True) for each in parts[:-1]),
            replace(parts[-1], error="split"),
        ]

    def never_approved(self):
        supplier = Supplier(next(self.ids), f"Consultancy {next(self.numbers)}", iban(self.random))
        day, small = self.random.uniform(0, 300), self.random.randrange(20_000, 90_000)
        ramp = [
            Bill(day + 9 * turn, supplier, small + 700 * turn, str(turn + 1), prelude=True)
            for turn in range(self.random.randint(1, 6))
        ]
        return [*ramp, Bill(day + 60, supplier, 700_000, "9", error="never approved")]

    def similar(self):
        bill = self._new("similar payee")
        stem = bill.supplier.name.rpartition(" ")[0]
        cyrillic = stem.replace("a", "\u0430").replace("o", "\u043e")
        name = self.random.choice(
            (f"{stem} Limited", f"{stem[:3]}{stem[4:]} GmbH", cyrillic, stem.replace("l", "I"))
        )
        return [replace(bill, supplier=Supplier(next(self.ids), name, iban(self.random)))]

    def shared_account(self):
        bill = self._new("shared account")
        account = spaced(bill.supplier.account.replace(" ", "")).lower()
        supplier = Supplier(next(self.ids), f"Agency {next(self.numbers)}", account)
        return [replace(bill, supplier=supplier)]

    def changed_account(self):
        bill = self._new("changed account")
        return [replace(bill, supplier=replace(bill.supplier, account=iban(self.random)))]

    def too_large(self):
        bill = self._new("too large")
        return [replace(bill, amount=bill.amount * self.random.choice((10, 100, 100, 1000)))]

    def too_small(self):
        bill = self._new("too small")
        return [replace(bill, amount=bill.amount // 100)]

    def note(self):
        bill = self._new("note")
        said = round(bill.amount * self.random.choice((0.01, 0.1, 0.5, 0.9, 1.1, 10)))
        note = f"Paying {_written(self.random, said)} for invoice {bill.number}, due 2025-06-30."
        return [replace(bill, note=note)]

    def lines(self):
        bill = self._new("lines")
        price = bill.amount // 5
        rest = bill.amount - 3 * price
        return [replace(bill, lines=((self.random.choice((2, 4, 30)), price), (1, rest)))]
