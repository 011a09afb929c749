import json
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import transaction

from erp_mock import by_hand, deliveries, documents, faults, payments, server, suppliers
from erp_mock.errors import ErpError
from erp_mock.models import ArmedFault, Capture, Fault, PaymentModes, PurchaseOrder
from erp_mock.routers import DATABASE


class Command(BaseCommand):
    help = "Look into the mock ERP, disturb it, or run it."

    def add_arguments(self, parser: CommandParser) -> None:
        commands = parser.add_subparsers(dest="subcommand", required=True)

        def add(name: str, summary: str, *, listing: bool = True) -> ArgumentParser:
            command = commands.add_parser(name, help=summary, description=summary)
            if listing:
                command.add_argument("--json", action="store_true", help="print JSON")
            return command

        add("orders", "List the purchase orders.")
        add("captures", "List the captured payments.")

        write = add("write", "Make an order or a capture by hand, round the gateway.")
        write.add_argument("kind", choices=["order", "capture"])
        write.add_argument("id", metavar="ID", help="the order's supplier, or the invoice")
        write.add_argument(
            "--amount-minor", type=int, metavar="N", help="default for a capture: the whole invoice"
        )

        supplier = add("supplier", "Show or change a supplier.")
        supplier.add_argument("id", metavar="ID")
        status = supplier.add_mutually_exclusive_group()
        status.add_argument("--block", dest="blocked", action="store_const", const=True)
        status.add_argument("--unblock", dest="blocked", action="store_const", const=False)
        supplier.add_argument("--bank-account", metavar="ACCOUNT")

        modes = add("payments", "Show or set how the payment side behaves.")
        modes.add_argument("--keys", metavar="|".join(PaymentModes.Keys.values))
        modes.add_argument("--lookup", metavar="|".join(PaymentModes.Lookup.values))
        modes.add_argument("--key-lifetime-seconds", type=int, metavar="N")
        modes.add_argument("--forget-keys", action="store_true", help="forget them now")
        modes.add_argument("--catch-up", action="store_true", help="end the lookup's lag now")

        fault = add("fault", "Arm a fault, and list those that are armed.")
        fault.add_argument("name", nargs="?", metavar="NAME", help=", ".join(Fault.values))
        fault.add_argument("--times", type=int, default=1, metavar="N", help="default: 1")
        fault.add_argument("--hold", action="store_true", help="delay the write until released")
        fault.add_argument("--clear", action="store_true", help="first disarm every fault")

        add("release", "Run the late and pending writes now.", listing=False)

        serve = add("serve", "Run the ERP on loopback.", listing=False)
        serve.add_argument("--port", type=int, default=8001, help="default: 8001; 0 picks one")

    def handle(self, *args: Any, subcommand: str, **options: Any) -> None:
        self.as_json = options.get("json", False)
        try:
            getattr(self, f"handle_{subcommand}")(options)
        except ErpError as error:
            raise CommandError(error) from None

    def handle_orders(self, options: dict[str, Any]) -> None:
        orders = list(PurchaseOrder.objects.all())
        rows = [
            [each.number, each.supplier_id, documents.amount(each), each.key, each.state]
            for each in orders
        ]
        headings = ["Order", "Supplier", "Amount", "Key", "State"]
        text = _table(headings, rows) if rows else "No orders yet."
        self.show([documents.order(each) | {"state": each.state} for each in orders], text)

    def handle_captures(self, options: dict[str, Any]) -> None:
        captures = list(Capture.objects.all())
        rows = [
            [each.number, each.invoice_id, documents.amount(each), each.key] for each in captures
        ]
        text = _table(["Capture", "Invoice", "Amount", "Key"], rows) if rows else "No captures yet."
        self.show([documents.capture(each) for each in captures], text)

    def handle_write(self, options: dict[str, Any]) -> None:
        if options["kind"] == "capture":
            number = by_hand.capture(options["id"], options["amount_minor"])
        elif options["amount_minor"] is None:
            raise ErpError("An order needs --amount-minor, in cents of EUR.")
        else:
            number = by_hand.order(options["id"], options["amount_minor"])
        self.show({"number": number}, f"The ERP has booked {number}. The gateway was not told.")

    def handle_supplier(self, options: dict[str, Any]) -> None:
        supplier = suppliers.change(
            options["id"], blocked=options["blocked"], bank_account=options["bank_account"]
        )
        self.show(
            documents.supplier(supplier),
            f"{supplier.id} ({supplier.name}) is {supplier.status} at revision "
            f"{supplier.revision}, with bank account {supplier.bank_account}.",
        )

    def handle_payments(self, options: dict[str, Any]) -> None:
        with transaction.atomic(using=DATABASE):
            modes = payments.set_modes(
                keys=options["keys"],
                lookup=options["lookup"],
                key_lifetime_seconds=options["key_lifetime_seconds"],
            )
            if options["forget_keys"]:
                payments.forget_keys()
            if options["catch_up"]:
                payments.catch_up()
        document = documents.modes(modes)
        lifetime = document["key_lifetime_seconds"]
        after = "" if lifetime is None else f" after {lifetime} s"
        fence = "yes" if document["fence"] else "no"
        self.show(document, f"Keys: {modes.keys}{after}. Lookup: {modes.lookup}. Fence: {fence}.")

    def handle_fault(self, options: dict[str, Any]) -> None:
        with transaction.atomic(using=DATABASE):
            if options["clear"]:
                faults.clear()
            if options["name"] is not None:
                faults.arm(options["name"], options["times"], hold=options["hold"])
            armed = list(ArmedFault.objects.values("name", "remaining", "hold"))
        rows = [[each["name"], str(each["remaining"])] for each in armed]
        self.show(armed, _table(["Armed fault", "Calls"], rows) if rows else "No fault is armed.")

    def handle_release(self, options: dict[str, Any]) -> None:
        self.stdout.write(f"Delayed writes released: {deliveries.release()}.")

    def handle_serve(self, options: dict[str, Any]) -> None:
        def announce(address: str) -> None:
            self.stdout.write(f"The mock ERP listens at {address}")
            self.stdout.flush()

        server.serve(options["port"], announce)

    def show(self, document: object, text: str) -> None:
        self.stdout.write(json.dumps(document, indent=2) if self.as_json else text)


def _table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
