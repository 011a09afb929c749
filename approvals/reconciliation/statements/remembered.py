"""Keep a person's mapping for the next file with the same columns, and an upload until then."""

from base64 import b64decode, b64encode
from datetime import date, timedelta

from django.db.models import QuerySet

from approvals.actions import Action
from approvals.models import StatementMapping, StatementUpload
from approvals.reconciliation.statements import columns
from approvals.reconciliation.statements.columns import Mapping
from approvals.reconciliation.statements.files import StatementFile
from approvals.reconciliation.statements.reading import Reading
from approvals.reconciliation.statements.sheets import Sheet
from effects import canonical, seam

UPLOAD_LIFETIME = timedelta(hours=24)


def saved(action: Action, sheet: Sheet) -> StatementMapping | None:
    return StatementMapping.objects.filter(action=action.name, layout=_layout(sheet)).first()


def mapping_for(action: Action, sheet: Sheet) -> Mapping:
    """Return the remembered mapping, or else what the columns' names suggest."""
    if (row := saved(action, sheet)) is None:
        return columns.suggested(action, sheet)
    known = [*columns.fields_of(action), *columns.ANSWERS]  # The action may have changed since.
    return {field: value for field, value in row.mapping.items() if field in known}


def remember(reading: Reading, actor: str) -> None:
    # Next month's workbook may still hold this month's sheet.
    mapping = {field: value for field, value in reading.mapping.items() if field != "sheet"}
    with seam.commit("remember_mapping"):
        StatementMapping.objects.update_or_create(
            action=reading.action.name,
            layout=_layout(reading.sheet),
            defaults={"mapping": mapping, "actor": actor, "at": seam.now()},
        )


def keep(file: StatementFile, action: Action, first_day: date, last_day: date) -> StatementUpload:
    """Store an upload, and delete those that have lapsed."""
    sheets = [[sheet.name, b64encode(sheet.packed).decode()] for sheet in file.sheets]
    with seam.commit("keep_statement"):
        now = seam.now()
        StatementUpload.objects.filter(uploaded_at__lte=now - UPLOAD_LIFETIME).delete()
        return StatementUpload.objects.create(
            action=action.name,
            first_day=first_day,
            last_day=last_day,
            name=file.name,
            uploaded_at=now,
            sheets=sheets,
        )


def uploads() -> QuerySet[StatementUpload]:
    return StatementUpload.objects.filter(uploaded_at__gt=seam.now() - UPLOAD_LIFETIME)


def file_of(upload: StatementUpload) -> StatementFile:
    return StatementFile(
        upload.name, [Sheet(name, b64decode(rows)) for name, rows in upload.sheets]
    )


def _layout(sheet: Sheet) -> str:
    return canonical.digest(canonical.encode(sorted(sheet.columns)))
