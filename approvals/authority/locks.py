"""The first two locks in the order of `seam.lock`: the policy's, then an agent's delegation's.

Whoever relies on them shares both, and whoever changes one holds its lock alone. So a revocation
either commits before an admission reads it, or waits until that admission is done.
"""

from effects import seam

# People's roles decide what the policy's groups mean, so they are under the policy's lock.
_POLICY = "authority:policy"


def of_authority(agent_name: str) -> tuple[str, str]:
    return _POLICY, f"authority:delegation:{agent_name}"


def to_rely_on_authority(agent_name: str) -> None:
    seam.lock(*([name] for name in of_authority(agent_name)), shared=True)


def to_change_delegation(agent_name: str) -> None:
    seam.lock([_POLICY], shared=True)
    seam.lock([f"authority:delegation:{agent_name}"])


def to_change_policy_or_people() -> None:
    seam.lock([_POLICY])
