"""What the demo holds on first sight."""

from erp_mock.seed import seed


def welcome(url: str) -> str:
    """Add what is missing of the demo's data, and return the text to print below the address.

    `serve` calls this at each start, once the web server and the ERP answer.
    """
    seed()
    return ""
