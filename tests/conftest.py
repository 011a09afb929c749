"""Every module in tests/fixtures/ is a plugin, so its fixtures are available to all tests."""

import pkgutil

from tests import fixtures

pytest_plugins = [
    module.name for module in pkgutil.iter_modules(fixtures.__path__, prefix="tests.fixtures.")
]
