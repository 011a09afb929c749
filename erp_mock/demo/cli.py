"""The `counterfoil-demo` script, which `manage.py` also runs."""

from approvals import cli


def main() -> None:
    cli.run("erp_mock.demo.settings", after_migrating=_seed_erp)


def _seed_erp() -> None:
    from erp_mock.seed import seed  # Models can be imported only once Django is set up.

    seed()
