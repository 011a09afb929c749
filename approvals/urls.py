"""Every route of the approvals app, and its links in the navigation bar."""

from django.urls import URLPattern, URLResolver, path

from approvals.administration.resets import Reset
from approvals.api import urls as api
from approvals.authority import turns
from approvals.web import (
    accounts,
    agents,
    audit,
    batch,
    challenges,
    inbox,
    passkeys,
    people,
    resets,
)
from approvals.web.overview import views as overview
from approvals.web.plan import amend, attachments, questions
from approvals.web.plan import views as plan
from approvals.web.policy import draft, trial
from approvals.web.policy import views as policy
from approvals.web.reconciliation import index as reconciliation
from approvals.web.reconciliation import period, statements
from approvals.web.sequence import views as sequence
from effects.web import navigation
from effects.web.roles import Role

app_name = "approvals"

urlpatterns: list[URLPattern | URLResolver] = [
    # Signing in and out
    path("accounts/login/", accounts.sign_in, name="login"),
    path("accounts/logout/", accounts.sign_out, name="logout"),
    path("accounts/password/", accounts.change_password, name="password_change"),
    *(
        path(f"accounts/reset/{reset}/", resets.follow, {"reset": reset}, name=f"reset_{reset}")
        for reset in Reset
    ),
    # The agents' API
    *api.urlpatterns,
    # The inbox and plans
    path("", inbox.inbox, name="inbox"),
    path("plans/approve/", batch.approve_several, name="approve_several"),
    path("plans/<agent>/<operation_id>/", plan.plan, name="plan"),
    path("plans/<agent>/<operation_id>/live/", plan.live, name="plan_live"),
    path("plans/<agent>/<operation_id>/facts/", plan.facts, name="plan_facts"),
    path("plans/<agent>/<operation_id>/plan.json", plan.download, name="plan_bytes"),
    path("plans/<agent>/<operation_id>/amend/", amend.amend, name="amend"),
    path("plans/<agent>/<operation_id>/questions/", questions.ask, name="plan_questions"),
    path("plans/<agent>/<operation_id>/files/<int:number>/", attachments.serve, name="attachment"),
    path(
        "plans/<agent>/<operation_id>/files/<int:number>/pages/<int:page>.png",
        attachments.serve,
        name="attachment_page",
    ),
    # Sequences
    path("sequences/<agent>/<sequence_id>/", sequence.sequence, name="sequence"),
    path("sequences/<agent>/<sequence_id>/live/", sequence.live, name="sequence_live"),
    path("sequences/<agent>/<sequence_id>/facts/", sequence.facts, name="sequence_facts"),
    path("sequences/<agent>/<sequence_id>/sequence.json", sequence.download, name="sequence_bytes"),
    path("sequences/<agent>/<sequence_id>/questions/", sequence.ask, name="sequence_questions"),
    path(
        "sequences/<agent>/<sequence_id>/challenge/",
        challenges.to_decide_sequence,
        name="sequence_challenge",
    ),
    # The overview
    path("overview/", overview.overview, name="overview"),
    # Statements
    path("statements/", statements.upload, name="statement_upload"),
    path("statements/<int:key>/", statements.map_columns, name="statement_columns"),
    # Policy
    path("policy/", policy.policy, name="policy"),
    path("policy/edit/", policy.edit, name="policy_edit"),
    path("policy/revisions/", policy.history, name="policy_history"),
    path("policy/revisions/<int:number>/", policy.revision, name="policy_revision"),
    path("policy/revisions/<int:number>/edit/", policy.edit, name="policy_restore"),
    path("policy/try/", trial.try_a_plan, name="policy_try"),
    path("policy/draft/", draft.overview, name="policy_draft"),
    path("policy/draft/rearrange/", draft.rearrange, name="policy_rearrange"),
    path("policy/draft/review/", draft.review, name="policy_review"),
    path("policy/draft/text/", draft.as_text, name="policy_draft_text"),
    path("policy/draft/administration/", draft.administration, name="policy_administration"),
    path("policy/draft/rules/add/", draft.rule, name="policy_rule"),
    path("policy/draft/rules/<slug:key>/", draft.rule, name="policy_rule"),
    path("policy/draft/rules/<slug:rule_key>/stages/add/", draft.stage, name="policy_stage"),
    path("policy/draft/rules/<slug:rule_key>/stages/<slug:key>/", draft.stage, name="policy_stage"),
    path("policy/draft/caps/add/", draft.cap, name="policy_cap"),
    path("policy/draft/caps/<slug:key>/", draft.cap, name="policy_cap"),
    # Agents and people
    path("agents/", agents.listing, name="agents"),
    # No agent's name starts with an underscore, but one may be called "add".
    path("agents/_add/", agents.add, name="agent_add"),
    path("agents/<name>/", agents.agent, name="agent"),
    path("agents/<name>/delegate/", agents.delegate, name="agent_delegate"),
    path("agents/<name>/token/", agents.collect_token, name="agent_token"),
    *(
        path(f"agents/<name>/{change}/", agents.change, {"change": change}, name=f"agent_{change}")
        for change in ("rotate", "suspend", "revoke")
    ),
    path("people/", people.listing, name="people"),
    path("people/add/", people.add, name="person_add"),
    path("people/stand-ins/add/", people.add_stand_in, name="stand_in_add"),
    path("people/stand-ins/<int:key>/cancel/", people.cancel_stand_in, name="stand_in_cancel"),
    path("people/<key>/", people.person, name="person"),
    *(
        path(f"people/<key>/{change}/", people.change, {"change": change}, name=f"person_{change}")
        for change in ("password", "passkeys", "deactivate", "reactivate")
    ),
    # Passkeys, and the challenges that they sign
    path("accounts/passkeys/", passkeys.listing, name="passkeys"),
    path("accounts/passkeys/challenge/", challenges.to_add, name="passkey_add_challenge"),
    path("accounts/passkeys/create/", passkeys.create, name="passkey_create"),
    path("accounts/passkeys/<int:key>/rename/", passkeys.rename, name="passkey_rename"),
    path("accounts/passkeys/<int:key>/remove/", passkeys.remove, name="passkey_remove"),
    path(
        "accounts/passkeys/<int:key>/remove/challenge/",
        challenges.to_remove,
        name="passkey_remove_challenge",
    ),
    path("plans/challenge/", challenges.to_approve_several, name="batch_challenge"),
    path("plans/<agent>/<operation_id>/challenge/", challenges.to_decide, name="plan_challenge"),
    # Reconciliation
    path("reconciliation/", reconciliation.index, name="reconciliation"),
    path("reconciliation/periods/<int:key>/", period.period, name="period"),
    path("reconciliation/periods/<int:key>/progress/", period.progress, name="period_progress"),
    path("reconciliation/periods/<int:key>/findings.csv", period.spreadsheet, name="period_csv"),
    path(
        "reconciliation/periods/<int:key>/findings/<int:finding_key>/correct/",
        period.correct,
        name="correction",
    ),
    path(
        "reconciliation/sign-offs/<int:key>/records.jsonl", period.records, name="sign_off_records"
    ),
    # Audit
    path("audit/", audit.audit, name="audit"),
    path("audit/plans.csv", audit.spreadsheet, name="audit_csv"),
    path("audit/evidence/", audit.evidence, name="audit_evidence"),
    path("audit/evidence/checkpoint-<int:number>.json", audit.checkpoint, name="audit_checkpoint"),
    path("audit/plans/<agent>/<operation_id>/", audit.record, name="audit_story"),
    path("audit/plans/<agent>/<operation_id>/bundle", audit.record_bundle, name="audit_bundle"),
]

navigation.register("Inbox", "approvals:inbox", [Role.APPROVER], 10, also=turns.has_inbox)
navigation.register("Audit", "approvals:audit", [Role.AUDITOR], 25)
navigation.register("Reconciliation", "approvals:reconciliation", [Role.OPERATOR, Role.AUDITOR], 27)
navigation.register("Overview", "approvals:overview", Role, 30)
navigation.register("Policy", "approvals:policy", [Role.ADMIN], 40)
navigation.register("Agents", "approvals:agents", [Role.ADMIN], 50)
navigation.register("People", "approvals:people", [Role.ADMIN], 60)
navigation.register("Passkeys", "approvals:passkeys", order=10, area="account")
navigation.register("Change password", "approvals:password_change", order=20, area="account")
navigation.register("Sign out", "approvals:logout", area="sign_out")
