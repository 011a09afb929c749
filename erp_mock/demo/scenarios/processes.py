"""Child processes for scenarios. Each can be stopped at an exact point, to race it or kill it."""

import multiprocessing
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from multiprocessing.connection import Connection
from typing import Any, Literal, Self

from effects import redaction, seam
from effects.testing.clock import FakeClock

DEADLINE_SECONDS = 120  # Reached only when something is wrong, so it can suit a busy machine.

# Forked from a server that has Django loaded and nothing open, a process starts in milliseconds
# and shares no connection, lock or memory with the scenario.
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["erp_mock.demo.scenarios.startup"])
_to_parent: Connection


@dataclass(frozen=True)
class Point:
    """A place in a named commit: before it begins, inside it with all work done, or after it."""

    moment: Literal["before", "inside", "after"]
    commit: str
    witness: Callable[[], object] = bool  # Called at that point; the parent gets its result.


class Stopping(FakeClock):
    """A fake clock that also stops its process at a point, until it is resumed or killed."""

    def __init__(self, now: datetime, point: Point | None) -> None:
        super().__init__(now)
        self.point = point

    @contextmanager
    def commit(self, name: str) -> Iterator[None]:
        self._reach("before", name)
        with super().commit(name):
            yield
            self._reach("inside", name)
        self._reach("after", name)

    def _reach(self, moment: str, name: str) -> None:
        if self.point and (self.point.moment, self.point.commit) == (moment, name):
            stop(self.point.witness())


class Other:
    """A process that runs `function(*arguments)`. Leaving the `with` block ends it."""

    def __init__(
        self, function: Callable[..., object], *arguments: object, world: seam.World | None = None
    ) -> None:
        self._pipe, theirs = _forks.Pipe()
        self._process = _forks.Process(
            target=_child_main,
            args=[theirs, world or seam.World(), function, arguments],
            daemon=True,
        )
        self._process.start()
        theirs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.kill()
        self._pipe.close()

    def stopped(self) -> Any:
        """Wait until it has come to its point, and return what it saw there."""
        return self._receive("stopped")

    def resume(self) -> None:
        self._pipe.send(None)

    def result(self) -> Any:
        """Wait until it has exited, and return what its function did."""
        value = self._receive("returned")
        self._process.join(DEADLINE_SECONDS)
        return value

    def kill(self) -> str:
        """End it with no chance to tidy up, and say how it ended."""
        self._process.kill()
        self._process.join()
        code = self._process.exitcode or 0
        return signal.Signals(-code).name if code < 0 else f"exit status {code}"

    def _receive(self, wanted: str) -> Any:
        if not self._pipe.poll(DEADLINE_SECONDS):
            raise TimeoutError(f"The other process was silent for {DEADLINE_SECONDS} seconds.")
        kind, value = self._pipe.recv()
        if kind != wanted:
            raise RuntimeError(f"The other process should have {wanted}, but {kind}: {value}")
        return value


def stop(seen: object) -> None:
    """In the child: send `seen` to the scenario, and block until it calls `resume`."""
    _to_parent.send(("stopped", seen))
    _to_parent.recv()


def _child_main(
    pipe: Connection, world: seam.World, function: Callable[..., object], arguments: tuple[object]
) -> None:
    global _to_parent
    _to_parent = pipe
    with suppress(KeyboardInterrupt, BrokenPipeError), seam.replaced(world):
        try:
            pipe.send(("returned", function(*arguments)))
        except Exception as error:
            pipe.send(("raised", redaction.describe(error)))
