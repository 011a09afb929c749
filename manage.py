#!/usr/bin/env python
"""Run a command with the demo's settings. Start with `manage.py serve`."""

from erp_mock.demo.cli import main

if __name__ == "__main__":
    main()
