"""Every module in tests/fixtures/ is a plugin, so its fixtures are available to all tests."""

import os
import pkgutil

import pytest

from tests import fixtures
from tests.servers import ON_POSTGRESQL

pytest_plugins = [
    module.name for module in pkgutil.iter_modules(fixtures.__path__, prefix="tests.fixtures.")
]


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """Run the whole suite in parallel. A chosen few tests finish sooner in one process."""
    option = config.option
    whole_suite = not (option.file_or_dir or option.keyword or option.usepdb)
    undecided = getattr(option, "numprocesses", 0) is None and not hasattr(config, "workerinput")
    if whole_suite and undecided:
        # One more than the cores, since many tests wait for a server or a deadline.
        option.numprocesses = min((os.cpu_count() or 1) + 1, 4)
        option.dist = "worksteal"
    return (yield)


def pytest_runtest_setup(item):
    if item.get_closest_marker("postgresql") and not ON_POSTGRESQL:
        pytest.skip("Runs when DATABASE_URL names a PostgreSQL server.")
