"""Raise a supplier's revision, and record what changed, whenever one of its facts is set.

SQLite drops a trigger with its table, so a migration that rebuilds the table must make it again.
"""

from django.db import migrations

# The inner UPDATE sets none of the three facts, so it does not fire the trigger again.
TRIGGER = """
CREATE TRIGGER erp_supplier_revision AFTER UPDATE OF name, status, bank_account ON erp_mock_supplier
BEGIN
    INSERT INTO erp_mock_supplierchange (supplier_id, revision, fact, "before", "after", changed_at)
    SELECT NEW.id, OLD.revision + 1, fact, was, now, strftime('%Y-%m-%d %H:%M:%f', 'now')
    FROM (
        SELECT 'name' AS fact, OLD.name AS was, NEW.name AS now
        UNION ALL SELECT 'status', OLD.status, NEW.status
        UNION ALL SELECT 'bank_account', OLD.bank_account, NEW.bank_account
    )
    WHERE was <> now;

    UPDATE erp_mock_supplier
    SET revision = OLD.revision + (
            (OLD.name, OLD.status, OLD.bank_account) <> (NEW.name, NEW.status, NEW.bank_account)
        ),
        bank_account_changed_at = CASE
            WHEN OLD.bank_account = NEW.bank_account THEN OLD.bank_account_changed_at
            ELSE strftime('%Y-%m-%d %H:%M:%f', 'now')
        END
    WHERE id = NEW.id;
END
"""


class Migration(migrations.Migration):
    dependencies = [("erp_mock", "0001_initial")]

    operations = [migrations.RunSQL([TRIGGER], ["DROP TRIGGER erp_supplier_revision"])]
