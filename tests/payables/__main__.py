import os
import sys

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.simulator.settings"
django.setup()

from tests.payables.command import main  # noqa: E402 - it uses the models.

sys.exit(main())
