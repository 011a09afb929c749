import os

import pytest


def require(condition, reason):
    """Skip on a machine that lacks something, except in CI, which must run every test."""
    __tracebackhide__ = True
    if condition:
        return
    if os.environ.get("CI", "").lower() in {"true", "1"}:
        pytest.fail(f"CI may not skip this test: {reason}", pytrace=False)
    pytest.skip(reason, allow_module_level=True)
