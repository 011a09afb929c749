"""A mail through an SMTP relay. SMTP has no key and no lookup, so no probe can settle a doubt."""

import os
import smtplib
from contextlib import closing
from email.message import EmailMessage
from email.utils import formatdate

import pydantic

import approvals
from effects import EffectRejected, NotSent, TryLater


def refusal(code, words):
    """The relay has answered, and has not taken the mail."""
    kind = TryLater if 400 <= code < 500 else EffectRejected
    return kind(f"The relay answered {code} {words.decode(errors='replace')}")


@approvals.register
class Mail(approvals.Action):
    name = "mail"
    from_results = ("body",)
    timeout_seconds = 60

    class Arguments(approvals.Arguments):
        to: str = pydantic.Field(pattern=r"^[A-Za-z0-9.'+_-]+@[A-Za-z0-9.-]+$", max_length=254)
        subject: str = pydantic.Field(pattern=r"^[^\p{Cc}\p{Zl}\p{Zp}]+$", max_length=200)
        body: list[str | int] = pydantic.Field(min_length=1, description="Parts, joined as given.")

    def describe(self, plan):
        return "Mail to {to}: {subject}".format(**plan.arguments)

    def send(self, plan, idempotency_key):
        sender, to = os.environ["MAIL_FROM"], plan.arguments["to"]
        # An operator can look for the key in the relay's log. The relay does not act on it.
        message_id = f"<{idempotency_key}@{sender.rpartition('@')[2]}>"
        mail = EmailMessage()
        mail["From"], mail["To"], mail["Subject"] = sender, to, plan.arguments["subject"]
        mail["Date"], mail["Message-ID"] = formatdate(), message_id
        mail.set_content("".join(map(str, plan.arguments["body"])), cte="quoted-printable")
        try:
            relay = smtplib.SMTP(os.environ["MAIL_HOST"], int(os.environ["MAIL_PORT"]), timeout=20)
        except OSError as error:
            raise NotSent(f"The relay did not take the connection: {error}") from error
        with closing(relay):  # With no QUIT, whose failure would put an accepted mail in doubt.
            try:
                relay.send_message(mail)
            except smtplib.SMTPRecipientsRefused as error:
                raise refusal(*error.recipients[to]) from error
            except smtplib.SMTPSenderRefused as error:
                raise refusal(error.smtp_code, error.smtp_error) from error
            except smtplib.SMTPDataError as error:
                if error.smtp_code < 400:  # A garbled reply proves nothing.
                    raise
                raise refusal(error.smtp_code, error.smtp_error) from error
        return {"provider_operation_id": message_id}
