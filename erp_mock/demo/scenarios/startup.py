"""Sets Django up when imported. The runner and the server that forks its processes begin here."""

from importlib import import_module

import django

django.setup()
import_module("erp_mock.demo.scenarios.runner")
