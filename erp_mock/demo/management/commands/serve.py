from django.conf import settings

from approvals.management.commands import serve
from approvals.site.supervisor import Child
from erp_mock.demo import seed, welcome


class Command(serve.Command):
    help = "Run the web server, the worker and, on the next port, the mock ERP."

    def services(self, port: int) -> list[Child]:
        self.listen(port + 1, purpose=", which the mock ERP needs,").close()
        # The ERP writes this file once it listens, so one from an earlier run must go.
        address = settings.COUNTERFOIL_HOME / "erp.url"
        address.unlink(missing_ok=True)
        return [Child("mock ERP", "django", ["erp", "serve", f"--port={port + 1}"], address.exists)]

    def welcome(self) -> str:
        return welcome.text(settings.COUNTERFOIL_URL, seed.seed())
