"""Files to attach, honest and hostile, and the calls that attach and damage them."""

import hashlib
import io

from PIL import Image

from approvals.files import uploads
from approvals.lifecycle import propose
from approvals.models import File

SCRIPT = b"<script>localStorage.ran = 'yes'; alert(1)</script>"
HTML = b"<!doctype html><title>Invoice</title>" + SCRIPT
SVG = b'<svg xmlns="http://www.w3.org/2000/svg">' + SCRIPT + b"</svg>"
INVOICE_PAGE = b"BT /F1 24 Tf 60 760 Td (Invoice 1042: 12,500.00 EUR) Tj ET 60 600 200 100 re f"


def pdf(*pages, size=b"595 842", catalogue=b""):
    """A PDF with these content streams. Readers rebuild the table of offsets that it lacks."""
    pages = pages or [INVOICE_PAGE]
    kids = b" ".join(b"%d 0 R" % (3 + 2 * n) for n in range(len(pages)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R%s>>" % catalogue,
        b"<</Type/Pages/Count %d/Kids[%s]>>" % (len(pages), kids),
    ]
    font = b"/Resources<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    for n, content in enumerate(pages):
        page = b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 %s]%s/Contents %d 0 R>>"
        objects.append(page % (size, font, 4 + 2 * n))
        objects.append(b"<</Length %d>>\nstream\n%s\nendstream" % (len(content), content))
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % each for each in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer\n<</Root 1 0 R>>\n%%EOF\n"


def picture(kind="PNG", size=(300, 200), mode="RGB"):
    output = io.BytesIO()
    Image.new(mode, size, "teal" if mode == "RGB" else 0).save(output, kind)
    return output.getvalue()


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def attach(gateway, files, operation_id="one", amount_minor=1_250_000):
    """Upload files, given by name, and propose a transfer with them."""
    listed = [
        {"name": name, "sha256": uploads.store(gateway.agent, content)[0]}
        for name, content in files.items()
    ]
    arguments = {"payee": "SUP-42", "amount_minor": amount_minor}
    return propose.propose(gateway.agent, operation_id, "transfer", arguments, "", listed)[0]


#: What can happen to the stored files, by the words that must then name the cause.
DAMAGE = {
    "no longer matches its digest": lambda: File.objects.update(content=b"another invoice"),
    "is missing": lambda: File.objects.all().delete(),
}
