"""Sending one message by SMTP or HTTP. No transaction is open meanwhile."""

import logging
import re
import smtplib
import ssl
from contextvars import ContextVar
from datetime import UTC, datetime
from email.utils import format_datetime
from typing import Any
from urllib.parse import unquote, urlsplit

from django.core import mail
from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from approvals import conf
from approvals.models import Channel, Message
from approvals.notifications import configuration, outbox
from effects import redaction

# What Standard Webhooks suggests. For HTTP it bounds the whole request; for mail, each step.
TIMEOUT_SECONDS = 15
MAX_CAUSE_CHARACTERS = 300
# These HTTP statuses are about a request's content. Any other may be about the receiver.
REFUSALS = {400, 409, 413, 422}

_posting = ContextVar("posting", default=False)


class Undelivered(Exception):
    """A send failed. `refused` means that the receiver works, and rejects only this message."""

    def __init__(self, cause: str, *, refused: bool = False, retry_after: float | None = None):
        super().__init__(redaction.clean(cause)[:MAX_CAUSE_CHARACTERS])
        self.refused = refused
        self.retry_after = retry_after


def send(message: Message, now: datetime) -> None:
    """Return once the receiver has accepted the message, or raise `Undelivered`."""
    channel = Channel(message.channel)
    if fault := configuration.fault(channel):
        raise Undelivered(fault)
    if channel is Channel.MAIL:
        _mail(message)
    else:
        headers = _signature_headers(message, now) if channel is Channel.WEBHOOK else {}
        _post(configuration.url(channel), headers, message.body)


def _mail(message: Message) -> None:
    address = outbox.address_of(message.person) if message.person else ""
    headers = {
        "Message-ID": f"<{message}@{urlsplit(conf.settings.URL).hostname}>",
        "Date": format_datetime(message.created_at),
        "Auto-Submitted": "auto-generated",
    }
    email = mail.EmailMessage(message.subject, message.body, to=[address], headers=headers)
    try:
        validate_email(address)
        sent = _mailer().send_messages([email])
    except ValidationError:
        raise Undelivered(f"{message.person} has no valid address.", refused=True) from None
    except smtplib.SMTPRecipientsRefused as error:
        code, text = next(iter(error.recipients.values()))
        cause = f"The address of {message.person} was refused: {code} {_decoded(text)}"
        raise Undelivered(cause, refused=code != 421) from None  # 421: the server is closing.
    except smtplib.SMTPAuthenticationError as error:
        answer = f"{error.smtp_code} {_decoded(error.smtp_error)}"
        raise Undelivered(f"The mail server refused the username or password: {answer}") from None
    except ssl.SSLCertVerificationError as error:
        cause = f"The mail server's certificate is not trusted: {error.verify_message}"
        raise Undelivered(cause) from None
    except smtplib.SMTPResponseException as error:
        cause = f"The mail server answered {error.smtp_code} {_decoded(error.smtp_error)}"
        bad_content = isinstance(error, smtplib.SMTPDataError) and error.smtp_code >= 500
        raise Undelivered(cause, refused=bad_content) from None
    except UnicodeEncodeError:  # Its own message can quote a character of the password.
        raise Undelivered("The mail login and both addresses must be ASCII.") from None
    except Exception as error:
        raise Undelivered(redaction.describe(error)) from None
    if not sent:
        raise Undelivered("The mail backend did not take the message.")


def _mailer() -> Any:
    mailers = getattr(mail, "mailers", None)  # From Django 6.1.
    mailer: Any = mail.get_connection() if mailers is None else mailers["default"]
    if getattr(mailer, "timeout", 0) is None:  # Django's default is to wait for ever.
        mailer.timeout = TIMEOUT_SECONDS
    redaction.hide(getattr(mailer, "password", None) or "")
    return mailer


def _decoded(text: bytes | str) -> str:
    return text.decode(errors="replace") if isinstance(text, bytes) else text


def _signature_headers(message: Message, now: datetime) -> dict[str, str]:
    from standardwebhooks import Webhook  # Most commands have no need of it, or of httpx.

    # Its release 1.0 refuses base64 without padding, and takes any time for one in UTC.
    now = now.astimezone(UTC)
    signers = [Webhook(f"{secret}==") for secret in configuration.secrets()]
    return {
        "webhook-id": str(message),
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(s.sign(str(message), now, message.body) for s in signers),
    }


def _post(url: str, headers: dict[str, str], body: str) -> None:
    from approvals.outbound import http

    headers = {"content-type": "application/json", **headers}
    for name in ("httpx", "httpcore.http11"):  # These log the URL, and where it redirects to.
        logging.getLogger(name).addFilter(_unless_posting)
    token = _posting.set(True)
    try:
        reply = http.request("POST", url, headers, body.encode(), TIMEOUT_SECONDS)
    except Exception as error:
        raise Undelivered(_mask_url(url, str(error))) from None
    finally:
        _posting.reset(token)
    if 300 <= reply.status < 400:
        raise Undelivered(f"The receiver answered {reply.status}. Redirects are not followed.")
    if not 200 <= reply.status < 300:
        text = f": {_mask_url(url, reply.text)}" if reply.text else "."
        cause = f"The receiver answered {reply.status}{text}"
        refused = reply.status in REFUSALS and reply.retry_after is None
        raise Undelivered(cause, refused=refused, retry_after=reply.retry_after)


def _unless_posting(record: logging.LogRecord) -> bool:
    return not _posting.get()


def _mask_url(url: str, text: str) -> str:
    """Mask every part of the URL, which an error page may quote. Whoever knows it can post."""
    parts = urlsplit(url)
    tail = f"{parts.path}?{parts.query}"
    pieces = {url, parts.path, parts.password or "", *re.split("[/?&=]", tail)}
    for piece in sorted({*pieces, *map(unquote, pieces)}, key=len, reverse=True):
        if len(piece) >= redaction.MIN_SECRET_CHARACTERS:
            text = text.replace(piece, redaction.MASK)
    return text
