"""What a newcomer does with the text that `serve` prints."""

import json
import re
import shlex
import shutil
import subprocess

from playwright.sync_api import expect

from tests.requirements import require


class Newcomer:
    def __init__(self, server, page):
        self.server, self.page, self.welcome = server, page, server.output
        self.token = re.search(r"Bearer ([\w-]+)", self.welcome)[1]

    def paste_the_curl_line(self):
        require(shutil.which("curl"), "curl is not installed.")
        line = shlex.split(re.search(r"^ +(curl .*)$", self.welcome, re.MULTILINE)[1])
        return json.loads(subprocess.check_output([*line, "--silent", "--noproxy", "*"]))

    def sign_in(self, name, url):
        self.page.goto(url)
        password = re.search(rf"^ +{name} +(\S+)", self.welcome, re.MULTILINE)[1]
        self.page.fill("[name=username]", name)
        self.page.fill("[name=password]", password)
        self.page.keyboard.press("Enter")
        self.page.wait_for_url(url)

    def propose_and_approve(self):
        answer = self.paste_the_curl_line()
        assert answer["status"] == "awaiting_approval"
        self.sign_in("approver", answer["url"])
        expect(self.page.locator("main")).to_contain_text(answer["digest"])
        assert self.at_the_erp("orders") == []
        self.page.get_by_role("button", name="Approve EUR 12,500.00").click()

    def sees(self, status):
        expect(self.page.locator(f"#status [data-status={status}]")).to_be_visible()

    def sees_the_one_order(self):
        self.sees("applied")
        [order] = self.at_the_erp("orders")
        assert (order["supplier_id"], order["amount_minor"]) == ("SUP-42", 1_250_000)
        expect(self.page.locator("#result")).to_contain_text(order["order_number"])

    def at_the_erp(self, what):
        return json.loads(self.server.call("erp", what, "--json").stdout)
