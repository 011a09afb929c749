"""One run: waves of proposals with a fault in each, then calm, then the judge."""

import json
import math
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from tests import servers
from tests.chaos import cluster, crowd, judge
from tests.chaos.faults import Saboteur, pid_of
from tests.chaos.fleet import AGENT, Fleet

AGENTS = 8
OPERATIONS_PER_FAULT = 35
# As docs/deployment.md asks.
PGBOUNCER = {"default_pool_size": 150, "max_client_conn": 150, "server_login_retry": 1}
SETTLE_SECONDS = 330  # Recovery's longest wait, and a little more.


@dataclass(frozen=True)
class Report:
    statuses: Counter
    sequences: Counter  # Their statuses.
    effects: int
    faults: Counter
    struck: Counter  # The faults that found a send or a call in flight.
    erp_faults: Counter  # The writes that each of the ERP's own faults hit.
    cut_off: int  # Sends whose sender never recorded an outcome in time.
    refused_calls: int
    recovery_seconds: float | None
    problems: list[str]

    def __str__(self):
        def listed(counts):
            return ", ".join(f"{count} {name}" for name, count in counts.most_common())

        lines = [f"{'Fault':<26}{'Times':>6}{'Struck work in flight':>24}"]
        lines += [f"{f:<26}{n:>6}{self.struck[f]:>24}" for f, n in sorted(self.faults.items())]
        lines += [
            f"Writes that the ERP's faults hit: {self.erp_faults.total()}",
            f"  {listed(self.erp_faults)}",
            f"Sends that lost their lease or their process: {self.cut_off}",
            f"Calls that got a 503 or no answer: {self.refused_calls}",
            f"Operations: {listed(self.statuses)}",
            f"Sequences: {listed(self.sequences)}",
            f"Effects at the ERP: {self.effects}",
        ]
        if self.recovery_seconds is not None:
            lines.append(f"Healthy again {self.recovery_seconds:.0f} s after the long outage")
        verdict = "No duplicate, nothing lost, no wrong status, nothing stuck. History verifies."
        return "\n".join([*lines, *(self.problems or [verdict])])


def run(
    folder,
    operations,
    *,
    postgresql=False,
    pgbouncer=False,
    outage_seconds=0,
    seed=0,
    choose=Saboteur.everything,
    erp_faults_per_wave=3,
    watch=iter,
):
    dice = random.Random(seed)
    proposals = list(crowd.proposals(operations, dice))
    with ExitStack() as stack:
        server = stack.enter_context(cluster.private()) if postgresql else None
        pooler_url = pgbouncer and stack.enter_context(servers.pgbouncer(server.url, **PGBOUNCER))
        fleet = Fleet(folder, server, pooler_url)
        agents = ThreadPoolExecutor(AGENTS)
        stack.callback(agents.shutdown, wait=False, cancel_futures=True)
        stack.callback(fleet.kill)
        fleet.start()
        _add_invoices(fleet, proposals)
        people = stack.enter_context(closing(crowd.Crowd(fleet)))
        people.sign_in()
        saboteur = Saboteur(fleet, people, dice)

        faults = _schedule(choose(saboteur), operations, dice)
        if outage_seconds:
            outage = partial(saboteur.long_outage, outage_seconds)
            faults.insert(dice.randrange(len(faults) + 1), outage)
        for number in watch(range(len(faults))):
            if erp_faults_per_wave:
                saboteur.arm_erp(erp_faults_per_wave)
            wave = agents.map(people.pursue, proposals[number :: len(faults)])
            faults[number]()
            list(wave)
            saboteur.revive()
        _settle(fleet, saboteur, proposals)

        for worker in fleet.workers:
            worker.stop()
        answers = filter(None, agents.map(people.read, proposals))
        statuses = dict(pair for answer in answers for pair in _statuses_in(answer))
        return _report(fleet, people, saboteur, proposals, statuses)


def _statuses_in(answer):
    steps = answer.get("steps", [])
    for each in filter(None, [answer, *steps, *(step["undo"] for step in steps)]):
        yield each.get("operation_id") or each["sequence_id"], each["status"]


def _schedule(kinds, operations, dice):
    """Every kind once, in a new order for each round."""
    count = max(len(kinds), operations // OPERATIONS_PER_FAULT)
    rounds = [dice.sample(kinds, len(kinds)) for _ in range(math.ceil(count / len(kinds)))]
    return [fault for each in rounds for fault in each][:count]


def _add_invoices(fleet, proposals):
    fleet.at_erp(
        "INSERT INTO erp_mock_invoice (id, customer, amount_minor, currency) "
        "VALUES (?, 'Example Retail', 100000000, 'EUR')",
        *[[each.id] for each in proposals],
    )


def _effects(fleet):
    return fleet.at_erp(
        "SELECT 'purchase_order', supplier_id, amount_minor FROM erp_mock_purchaseorder "
        "UNION ALL SELECT 'payment_capture', invoice_id, amount_minor FROM erp_mock_capture "
        "UNION ALL SELECT 'order_payment', o.amount_minor, p.amount_minor FROM erp_mock_payout p "
        "JOIN erp_mock_purchaseorder o ON o.id = p.order_id "
        "UNION ALL SELECT 'order_cancellation', o.amount_minor, NULL FROM erp_mock_cancellation c "
        "JOIN erp_mock_purchaseorder o ON o.id = c.order_id"
    )


def _own_id(plan_id):
    return plan_id.removeprefix(f"{AGENT}/")


def _settle(fleet, saboteur, proposals):
    """Wait until recovery has done all that it can. Time running out is the judge's to report."""
    deadline = time.monotonic() + SETTLE_SECONDS
    while time.monotonic() < deadline:
        saboteur.calm_erp()
        saboteur.revive()
        plans = fleet.ledger(
            "SELECT id, status FROM approvals_plan "
            "UNION ALL SELECT id, status FROM approvals_sequence"
        )
        statuses = {_own_id(plan_id): status for plan_id, status in plans}
        resting = fleet.ledger(
            "SELECT id FROM effects_operation WHERE lease_token IS NULL AND reason = 'look_again'"
        )
        desk = {_own_id(plan_id) for (plan_id,) in resting}
        found = judge.problems(proposals, statuses, _effects(fleet), desk)
        delayed = fleet.at_erp("SELECT 1 FROM erp_mock_delayedwrite")
        if not (delayed or any(problem.startswith("stuck") for problem in found)):
            return
        time.sleep(1)


def _report(fleet, people, saboteur, proposals, statuses):
    site, effects = fleet.sites[-1], _effects(fleet)
    in_doubt = json.loads(site.run("ledger", "list", "--in-doubt", "--json").stdout)
    desk = {_own_id(row["operation_id"]) for row in in_doubt}
    problems = judge.problems(proposals, statuses, effects, desk)
    problems += [*dict.fromkeys(people.errors), *saboteur.errors]
    # The judge has already asked of each partly applied sequence whether it is so.
    incidents = fleet.ledger(
        "SELECT operation_id, detail FROM effects_incident WHERE kind != 'partly_applied'"
    )
    problems += [f"incident: {name}: {detail}" for name, detail in incidents]
    usual = {"DATABASE_URL": fleet.cluster.url} if fleet.cluster else {}  # No shortened timeout.
    if (audit := site.run("audit", "verify", check=False, **usual)).returncode:
        problems.append(f"audit verify: {audit.stdout}{audit.stderr}")

    attempts = fleet.ledger("SELECT sender, started_at, stopped_at FROM effects_attempt")
    sends = [(pid_of(sender), _seconds(start), _seconds(stop)) for sender, start, stop in attempts]
    hit = fleet.at_erp("SELECT fault FROM erp_mock_delivery WHERE fault != ''")
    [(cut_off,)] = fleet.ledger(
        "SELECT COUNT(*) FROM effects_event "
        "WHERE type = 'outcome_unknown' AND body LIKE '%stopped renewing%'"
    )
    purchases = [each for each in proposals if isinstance(each, crowd.Purchase)]
    return Report(
        statuses=Counter(statuses.get(each.id) for each in proposals if each not in purchases),
        sequences=Counter(statuses.get(each.id) for each in purchases),
        effects=len(effects),
        faults=Counter(each.fault for each in saboteur.strikes),
        struck=Counter(e.fault for e in saboteur.strikes if struck(e, sends, people.calls)),
        erp_faults=Counter(name for (name,) in hit),
        cut_off=cut_off,
        refused_calls=sum(call.status in (None, 503) for call in people.calls),
        recovery_seconds=saboteur.recovery_seconds,
        problems=problems,
    )


def struck(strike, sends, calls):
    """Whether, at that moment, one of its targets had begun a send or a call and not ended it."""
    spans = [(began, ended) for pid, began, ended in sends if pid in strike.senders]
    spans += [(call.began, call.ended) for call in calls if call.url in strike.servers]
    return any(began <= strike.at < ended for began, ended in spans)


def _seconds(moment):
    if moment is None:
        return math.inf
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment).replace(tzinfo=UTC)
    return moment.timestamp()
