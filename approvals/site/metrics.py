"""Prometheus metrics, read from the database at each scrape.

No process counts anything, so every host gives the same answer and a restart loses nothing. Each
query reads open work or the latest sends, never all history.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from django.db.models import Count, Max, Min, Q
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from approvals.authority import turns
from approvals.lifecycle import admit
from approvals.models import Channel, Finding, Message, Period, Run
from approvals.statuses import Status
from effects import interface, seam
from effects.contracts import AttemptOutcome, EffectStatus
from effects.models import Attempt, Pause, Rest

LATENCY_WINDOW = timedelta(minutes=10)
# Enough for a steady 99th percentile, and few enough to sort at each scrape.
MAX_SENDS = 1000
QUANTILES = (0.5, 0.9, 0.99)
# Any other attempt may have been closed by a recovery or an operator, long after its send.
ANSWERED = {
    AttemptOutcome.SUCCEEDED,
    AttemptOutcome.REFUSED,
    AttemptOutcome.PENDING,
    AttemptOutcome.FLAWED,
}


class GatewayCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        now = seam.now()
        paused = [pause.contract_name for pause in interface.pauses_in_force()]
        rests = interface.rests_in_force()
        yield from _plans(now)
        yield from _in_doubt(now)
        yield _gauge("workers", "Workers that are running.", len(interface.live_workers(now)))
        meaning = "How long the oldest work that is due has waited for a worker."
        yield _gauge("worker_lag_seconds", meaning, _age(_oldest_due(rests, now), now))
        yield _gauge("paused", "1 while all sending is paused.", Pause.EVERYTHING in paused)
        yield _gauge("actions_paused", "Actions paused by name.", len(list(filter(None, paused))))
        yield from _rests(rests, now)
        yield _send_latency(now)
        yield from _notifications(now)
        yield from _reconciliation(now)


def _plans(now: datetime) -> Iterator[Metric]:
    waiting = turns.one_per_decision(turns.waiting(now))
    found = waiting.aggregate(count=Count("*"), since=Min("created_at"))
    yield _gauge("plans_waiting", "Plans and sequences that wait for approval.", found["count"])
    age = _age(found["since"], now)
    yield _gauge("oldest_waiting_seconds", "Age of the oldest waiting plan.", age)


def _in_doubt(now: datetime) -> Iterator[Metric]:
    quarantined = Q(status=EffectStatus.QUARANTINED)
    found = interface.in_doubt(now).aggregate(
        unknown=Count("id", filter=~quarantined),
        oldest=Min("since", filter=~quarantined),
        quarantined=Count("id", filter=quarantined),
    )
    yield _gauge("operations_unknown", "Unknown outcomes still in recovery.", found["unknown"])
    meaning = "How long the oldest outcome in recovery has been unknown."
    yield _gauge("oldest_unknown_seconds", meaning, _age(found["oldest"], now))
    meaning = "Operations that wait for an operator."
    yield _gauge("operations_quarantined", meaning, found["quarantined"])
    incidents = interface.open_incidents().count()
    yield _gauge("incidents_open", "Incidents not acknowledged.", incidents)


def _oldest_due(rests: Sequence[Rest], now: datetime) -> datetime | None:
    """Find when the oldest due work fell due. What is quarantined or resting needs no worker."""
    resting = [name for each in rests for name in interface.actions_at(each.destination)]
    plans = admit.due(now).exclude(status=Status.APPROVED, action__in=resting)
    operations = interface.due_operations(now).exclude(
        Q(status=EffectStatus.QUARANTINED) | Q(contract_name__in=resting)
    )
    times = [work.aggregate(since=Min("due_at"))["since"] for work in (plans, operations)]
    return min(filter(None, times), default=None)


def _rests(rests: Sequence[Rest], now: datetime) -> Iterator[Metric]:
    so_far = GaugeMetricFamily(
        "counterfoil_resting_seconds", "How long a destination has rested.", labels=["destination"]
    )
    left = GaugeMetricFamily(
        "counterfoil_rest_left_seconds",
        "How long until a send may try a resting destination again.",
        labels=["destination"],
    )
    for rest in rests:
        so_far.add_metric([rest.destination], _age(rest.since, now))
        left.add_metric([rest.destination], _age(now, rest.until))
    yield from (so_far, left)


def _send_latency(now: datetime) -> Metric:
    latest = Attempt.objects.order_by("-id").values_list(
        "operation__contract_name", "outcome", "started_at", "stopped_at"
    )
    durations = defaultdict(list)
    for action, outcome, started_at, stopped_at in latest[:MAX_SENDS]:
        if outcome in ANSWERED and stopped_at and stopped_at > now - LATENCY_WINDOW:
            durations[action].append((stopped_at - started_at).total_seconds())
    metric = Metric(
        "counterfoil_send_latency_seconds",
        "From the claim of a recent send to the provider's answer.",
        "summary",
    )
    for action, seconds in sorted(durations.items()):
        seconds.sort()
        for quantile in QUANTILES:
            value = seconds[math.ceil(len(seconds) * quantile) - 1]
            metric.add_sample(metric.name, {"action": action, "quantile": str(quantile)}, value)
    return metric


def _notifications(now: datetime) -> Iterator[Metric]:
    waiting = GaugeMetricFamily(
        "counterfoil_notifications_waiting", "Messages not yet delivered.", labels=["channel"]
    )
    oldest = GaugeMetricFamily(
        "counterfoil_oldest_notification_seconds",
        "Age of the oldest message not yet delivered.",
        labels=["channel"],
    )
    for channel in Channel.values:
        messages = Message.objects.filter(channel=channel, created_at__lte=now)
        found = messages.aggregate(count=Count("*"), since=Min("created_at"))
        waiting.add_metric([channel], found["count"])
        oldest.add_metric([channel], _age(found["since"], now))
    yield from (waiting, oldest)


def _reconciliation(now: datetime) -> Iterator[Metric]:
    findings = GaugeMetricFamily(
        "counterfoil_findings_open", "Open findings of reconciliation.", labels=["action", "kind"]
    )
    ages = GaugeMetricFamily(
        "counterfoil_last_reconciled_seconds",
        "Time since an action's last complete run of reconciliation.",
        labels=["action"],
    )
    still_open = Finding.objects.filter(status=Finding.Status.OPEN).values_list("action", "kind")
    counts = {(name, kind): count for name, kind, count in still_open.annotate(Count("id"))}
    complete = Max("runs__ended_at", filter=Q(runs__status=Run.Status.COMPLETE))
    for action, ended_at in Period.objects.values_list("action").annotate(latest=complete):
        for kind in Finding.Kind.values:
            findings.add_metric([action, kind], counts.get((action, kind), 0))
        if ended_at:
            ages.add_metric([action], _age(ended_at, now))
    yield from (findings, ages)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"counterfoil_{name}", meaning, value=value)


def _age(since: datetime | None, now: datetime) -> float:
    return max(0, (now - since).total_seconds()) if since else 0
