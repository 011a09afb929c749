"""The policy editor's form."""

from typing import Any

from django import forms

from approvals.policy import parsing


class PolicyForm(forms.Form):
    text = forms.CharField(
        label="Policy",
        required=False,
        strip=False,
        widget=forms.Textarea(
            attrs={"class": "mono", "spellcheck": "false", "autocapitalize": "off", "dir": "ltr"}
        ),
    )
    file = forms.FileField(
        label="Or upload a file",
        help_text="It takes the place of the text above.",
        required=False,
    )
    # The revision that the author last saw, and the digest of the text that they saw checked.
    based_on = forms.IntegerField(min_value=0)
    checked = forms.CharField(required=False)

    def clean(self) -> dict[str, Any]:
        """Leave in `text` the normalised policy, from whichever field it came."""
        cleaned = self.cleaned_data
        if self.errors:
            return cleaned
        upload = cleaned["file"]
        try:
            source = upload.read(parsing.MAX_FILE_BYTES + 1) if upload else cleaned["text"]
            cleaned["text"] = parsing.normalise(source)
        except parsing.PolicyError as error:
            self.add_error("file" if upload else "text", str(error))
        else:
            self.data = {"text": cleaned["text"]}  # A browser does not keep an upload for us.
        return cleaned
