"""Signing decisions with passkeys, and verifying them. Enrolment is in `administration`."""
