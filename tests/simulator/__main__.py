import logging
import os
import sys

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.simulator.settings"
django.setup()
logging.disable()  # Incidents are expected here, and the history tells of their causes.

from tests.simulator.command import main  # noqa: E402 - it uses the models.

sys.exit(main())
