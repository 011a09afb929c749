"""A program that decodes one untrusted file from standard input, within limits that it sets.

`count TYPE` prints the number of pages, and `draw NUMBER` prints a page of a PDF as a PNG. PDFium
is not thread-safe, and a file can make it hang or crash, so the server never imports this.
"""

import io
import resource
import sys
from contextlib import suppress

import pypdfium2
from PIL import Image

LIMITS = {
    resource.RLIMIT_CPU: 10,  # Seconds.
    resource.RLIMIT_AS: 1024**3,
    resource.RLIMIT_FSIZE: 0,
    resource.RLIMIT_CORE: 0,
}
# Small print on A4 stays legible. A long receipt is bounded by its height.
WIDTH_PIXELS, MAX_HEIGHT_PIXELS = 1400, 4000
# A small file can hold a picture that would exhaust the memory of the approver's browser.
MAX_PICTURE_PIXELS = 64_000_000


def count(content: bytes, media_type: str) -> int:
    if media_type == "application/pdf":
        return len(pypdfium2.PdfDocument(content))
    picture = Image.open(io.BytesIO(content), formats=[media_type.removeprefix("image/")])
    if picture.width * picture.height > MAX_PICTURE_PIXELS:
        return 0
    picture.load()
    return 1


def draw(content: bytes, number: int) -> bytes:
    document = pypdfium2.PdfDocument(content)
    document.init_forms()  # Or what was typed into a form would not be drawn.
    page, output = document[number - 1], io.BytesIO()
    width, height = page.get_size()
    bitmap = page.render(scale=min(WIDTH_PIXELS / width, MAX_HEIGHT_PIXELS / height))
    bitmap.to_pil().save(output, "PNG", compress_level=3)
    return output.getvalue()


def main(task: str, argument: str) -> None:
    for kind, limit in LIMITS.items():
        with suppress(ValueError, OSError):  # It is lower already, or macOS does not limit it.
            resource.setrlimit(kind, (limit, limit))
    content = sys.stdin.buffer.read()
    if task == "count":
        print(count(content, argument))
    else:
        sys.stdout.buffer.write(draw(content, int(argument)))


if __name__ == "__main__":
    main(*sys.argv[1:])
