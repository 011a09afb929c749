"""What a seed's history is made of.

Each seed leaves most kinds of fault out and makes a few very common (swarm testing): a bug that
needs three rare things at once is found sooner than under one even mixture.
"""

from dataclasses import dataclass, replace
from random import Random

from tests.simulator.history import Cap, Policy, Stage

# Every span is short, so that a few minutes hold several leases, lifetimes and deadlines.
LEASE_SECONDS = 10
STALL_SECONDS = (12, 16, 24, 70)
EXPIRY_SECONDS = (40, 300, 300)
# In a history with an outage, most plans outlive it and the longest rest that can follow.
LONG_EXPIRY_SECONDS = 1200
SETTLE_SECONDS = (40, 120, 120)
# The most that a history sets the clock back in all. Providers keep keys that much longer.
SETBACK_SECONDS = 8

# The chance of each fault at each opportunity, in a seed that has it at all.
FAULTS = {
    "crash": (0.02, 0.08),
    "stall": (0.04, 0.15),
    "early_thaw": (0.15, 0.3),
    "commit_fails": (0.05,),
    "connection_refused": (0.2, 0.5),
    "request_lost": (0.3, 0.6),
    "request_late": (0.2, 0.5),
    "request_repeated": (0.3,),
    "reply_lost": (0.4, 0.8),
    "reply_late": (0.2, 0.5),
    "question_lost": (0.2, 0.6),
    "turned_away": (0.2, 0.5),
    "rate_limited": (0.2, 0.5),
    "failure_reported": (0.15,),
    "precheck_refuses": (0.15,),
    "precheck_fails": (0.3,),
    "declined": (0.15,),
    "wrong_result": (0.2,),
}
# Whatever excuses a second effect is kept to a few seeds, so that it can hide little.
BREACHES = {"key_forgotten_early": (0.4,), "effect_denied": (0.4,), "careless_operator": (0.5,)}
# Beside the even chance of a stall, most seeds have one spot at which processes often freeze.
WEAK_SPOTS = (
    *["before it sends", "before the commit 'answer'"] * 3,
    "before it asks",
    "before the commit 'outcome'",
    "before the commit 'admit'",
    "before the commit 'claim'",
    "before the commit 'resolve'",
    "after the commit 'claim'",
)
CHANGES = ("policy", "policy_and_back", "delegation", "role", "pause", "supplier", "clock")


@dataclass(frozen=True)
class Terms:
    """What a provider promises, and how its contract is tuned."""

    name: str
    local: bool = False
    keyed: bool = False
    key_lifetime_seconds: int | None = None
    # prompt; lagging; final: it can vouch for an absence; or state: it shows only the record.
    lookup: str | None = None
    fence: bool = False
    pends: bool = False
    timeout_seconds: int | None = None
    settle_within_seconds: int = 120
    max_attempts: int = 4
    counted: bool = True  # Whether the action declares `max_attempts`. A script always has it.
    busy_means_nothing_done: bool = False  # Whether a 429 or a 503 is proof of that.
    keeps_unknown: bool = False
    prechecked: bool = False
    at_once: int | None = None


@dataclass(frozen=True)
class Outage:
    provider: str
    status: int | None  # None if connections are refused.
    retry_after: int | None
    start: int
    end: int
    spares_lookups: bool


@dataclass(frozen=True)
class Mix:
    providers: tuple[Terms, ...]
    policies: tuple[Policy, Policy]
    faults: dict[str, float]
    outage: Outage | None
    changes: tuple[str, ...]
    storm_seconds: int
    workers: int
    concurrency: int
    linger_seconds: float  # How long an outcome waits for others to share its commit.
    rush_seconds: int  # All proposals come within this time.
    proposals: int
    scripted: int  # Operations that scripts run through the library, with no plan.
    operator_moves: int
    one_host: bool  # Whether a dead process can be proved dead.
    absences: float = 0  # The chance that an approver loses their standing just after approving.
    sequences: int = 0
    refused: tuple[str, ...] = ()  # Providers always refuse the plans whose IDs end in these.
    restores: bool = False

    @property
    def staged(self):
        return bool(self.policies[0].stages)

    @classmethod
    def drawn(cls, random):
        pick = random.choice
        faults = {name: pick(rates) for name, rates in FAULTS.items() if random.random() < 0.5}
        faults |= {name: pick(rates) for name, rates in BREACHES.items() if random.random() < 0.12}
        faults.setdefault(pick(["request_lost", "reply_lost"]), 0.6)
        if random.random() < 0.7:
            faults[f"stall {pick(WEAK_SPOTS)}"] = 0.4
        changes = random.sample(CHANGES, pick([1, 2, 3]))
        proposals, scripted = pick([(3, 0), (3, 0), (5, 0), (2, 1), (0, 3), (0, 4)])
        providers = tuple(_terms(random, name) for name in pick([["bank"], ["bank", "erp"]]))
        policies = (_policy(random), _policy(random))
        outage = _outage(random, pick(providers)) if random.random() < 0.3 else None
        if outage and random.random() < 0.7:
            policies = tuple(replace(p, expires_seconds=LONG_EXPIRY_SECONDS) for p in policies)
        if outage and random.random() < 0.5:  # Or few plans would get through it free of doubt.
            faults = dict(random.sample(list(faults.items()), 1))
        mix = cls(
            providers=providers,
            policies=policies,
            faults=faults,
            outage=outage,
            changes=tuple(random.choices(changes, k=pick([0, 1, 2, 4]))),
            storm_seconds=pick([50, 90, 140]),
            workers=pick([1, 2, 3, 3]),
            concurrency=pick([1, 2, 4, 4]),
            linger_seconds=pick([0.1, 2]),
            rush_seconds=pick([1, 20]),
            proposals=proposals,
            scripted=scripted,
            operator_moves=pick([0, 0, 2, 5]),
            one_host=pick([True, False]),
        )
        # With numbers of its own, so that a change here leaves the other seeds' histories alone.
        return _with_stages(mix, Random(repr((providers, faults, changes))))

    @classmethod
    def of_sequences(cls, random):
        """Fewer kinds of fault at once and more refusals, or few would get as far as an undo."""
        mix, pick = cls.drawn(random), random.choice
        restores = random.random() < 0.12 and not any(terms.local for terms in mix.providers)
        faults = dict(random.choices(list(mix.faults.items()), k=pick([1, 3, 8])))
        for name, rate in (("reply_lost", 0.4), ("crash", 0.02)):
            if random.random() < 0.5:
                faults[name] = rate
        # After a restore the clock must be past the time of the backup.
        kinds = [each for each in (*CHANGES, "policy") if not (restores and each == "clock")]
        return replace(
            mix,
            policies=(_policy_for_sequences(random), _policy_for_sequences(random)),
            faults=faults,
            outage=mix.outage if random.random() < 0.3 else None,
            changes=tuple(random.choices(kinds, k=pick([0, 1, 1, 2]))),
            storm_seconds=pick([50, 90]),
            workers=pick([1, 2]),
            rush_seconds=pick([1, 10]),
            proposals=0,
            scripted=0,
            operator_moves=pick([0, 2, 5]),
            absences=0,
            sequences=pick([1] * 11 + [2]),
            refused=pick([(), (), ("@b",), ("@c",), ("@c", "@b.undo"), ("@d", "@c")]),
            restores=restores,
        )


def _policy_for_sequences(random):
    policy, pick = _policy(random), random.choice
    allowed_minor = pick([200, 200, *[900] * 6])
    return replace(
        policy,
        allow_up_to_minor=allowed_minor,
        ask_up_to_minor=pick([allowed_minor, 900, 900, 900, 900]),
        quorum=pick([1, 1, 1, 2]),
        expires_seconds=pick([40, 400, 400, 400, 700]),
        cap=pick([None, None, policy.cap]),
    )


def _with_stages(mix, random):
    if not mix.proposals or random.random() >= 0.3:
        return mix
    pick = random.choice
    policies = [
        replace(
            policy,
            allow_up_to_minor=pick([0, 100]),
            confirm_up_to_minor=pick([0, 300, 300, 400]),
            ask_up_to_minor=600,
            group=None,
            quorum=1,
            stages=_stages(random),
            expires_seconds=max(policy.expires_seconds, 300),
        )
        for policy in mix.policies
    ]
    if random.random() < 0.5:
        quorums = (pick([2, 2, 3]), pick([None, 2, 3]))
        policies = [replace(p, admin_quorum=q) for p, q in zip(policies, quorums, strict=True)]
    return replace(mix, policies=tuple(policies), absences=pick([0, 0.2, 0.4]))


def _stages(random):
    pick = random.choice

    def stage(name, groups, **terms):
        seconds = pick([None, 4, 10])
        fallback = {"fallback_group": seconds and "board", "fallback_seconds": seconds}
        return Stage(name, groups, **terms, **fallback)

    owners = stage("Owners", pick([("owner-{supplier}",), ("owner-metals", "owner-paper")]))
    finance = stage("Finance", ("finance",), quorum=pick([1, 1, 1, 2]))
    officers = stage("Officers", ("officers",), above_minor=pick([0, 300]))
    return pick([(owners, finance), (owners, officers), (owners, finance, officers)])


def _terms(random, name):
    pick = random.choice
    if random.random() < 0.08:
        return Terms(name, local=True)
    return Terms(
        name,
        keyed=pick([True, False]),
        key_lifetime_seconds=pick([None, 20, 20, 60]),
        lookup=pick([None, None, "prompt", "lagging", "final", "final", "state"]),
        fence=random.random() < 0.3,
        pends=random.random() < 0.2,
        timeout_seconds=pick([None, None, 4]),
        settle_within_seconds=pick(SETTLE_SECONDS),
        max_attempts=pick([2, 4, 8]),
        counted=pick([True, False]),
        busy_means_nothing_done=pick([True, False]),
        keeps_unknown=random.random() < 0.1,
        prechecked=random.random() < 0.25,
        at_once=pick([1, 2]) if random.random() < 0.15 else None,
    )


def _outage(random, terms):
    pick = random.choice
    status, retry_after = pick([(None, None), (None, None), (503, None), (503, 90), (429, 20)])
    start = pick([0, 0, 5, 15])
    end = start + pick([60, 120, 300])
    return Outage(terms.name, status, retry_after, start, end, spares_lookups=random.random() < 0.3)


def _policy(random):
    pick = random.choice
    cap = Cap(
        per=pick(["agent", "subject", "payee", "all", "all"]),
        total_minor=pick([500, 700]),
        window_seconds=pick([15, 600, 600]),
        then=pick(["ask", "ask", "deny"]),
    )
    return Policy(
        allow_up_to_minor=pick([100, 300, 500, 500]),
        ask_up_to_minor=pick([500, 600]),
        group=pick([None, "finance"]),
        quorum=pick([1, 1, 2]),
        hold_seconds=pick([0, 8]),
        expires_seconds=pick(EXPIRY_SECONDS),
        cap=pick([None, cap, cap]),
    )
