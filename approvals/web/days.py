"""The form field for a day."""

from typing import Any

from django import forms


def day_field(label: str, **options: Any) -> forms.DateField:
    # Only ISO dates: 01/02/2026 is two different days to two different people.
    return forms.DateField(
        label=label,
        input_formats=["%Y-%m-%d"],
        widget=forms.DateInput(attrs={"type": "date"}, format="%Y-%m-%d"),
        error_messages={"invalid": "Enter a day such as 2026-01-31."},
        **options,
    )
