import fcntl
import os

from django.conf import settings
from django.core.management import CommandError

from approvals.management.commands import serve
from approvals.site.supervisor import Child
from erp_mock.demo import seed, welcome


class Command(serve.Command):
    help = "Run the web server, the worker and, on the next port, the mock ERP."

    def services(self, port: int) -> list[Child]:
        _lock_home_folder()
        self.listen(port + 1, purpose=", which the mock ERP needs,").close()
        # The ERP writes this file once it listens, so one from an earlier run must go.
        address = settings.COUNTERFOIL_HOME / "erp.url"
        address.unlink(missing_ok=True)
        return [Child("mock ERP", "django", ["erp", "serve", f"--port={port + 1}"], address.exists)]

    def welcome(self) -> str:
        return welcome.text(settings.COUNTERFOIL_URL, seed.seed())


def _lock_home_folder() -> None:
    """Lock the home folder. It holds one ERP's address, which a second demo would overwrite."""
    folder = settings.COUNTERFOIL_HOME
    # Never closed: the lock ends with this process, however that ends.
    descriptor = os.open(folder / "serve.lock", os.O_CREAT | os.O_WRONLY, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise CommandError(
            f"The demo in {folder} is already running, at {settings.COUNTERFOIL_URL}. "
            "Stop it, or give this one another COUNTERFOIL_HOME."
        ) from None
