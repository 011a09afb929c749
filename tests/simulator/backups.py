"""An admin who backs the ledger up, loses it later, and restores it as the manual says."""

import sqlite3
from contextlib import closing
from copy import deepcopy

from django.db import connection, transaction

from approvals.lifecycle import restore
from tests.simulator.cast import HOST, request
from tests.simulator.scheduler import Process

DOUBT_SECONDS = 3600


class Backups:
    def __init__(self, world, observer, crowd):
        self.world = world
        self.observer = observer
        self.crowd = crowd

    def begin(self):
        if self.world.mix.restores:
            self.world.spawn(self.lose_and_restore, Process("backups"))

    def lose_and_restore(self):
        world, random = self.world, self.world.random
        world.sleep(random.uniform(0, 15))
        with closing(sqlite3.connect(":memory:")) as backup:
            connection.connection.backup(backup)
            taken_at, seen = world.now(), deepcopy(vars(self.observer))
            world.note("backs up")
            world.sleep(random.uniform(1, 20))
            for process in world.processes.values():
                process.dead = True
            backup.backup(connection.connection)
        vars(self.observer).update(seen)
        world.note("restores")
        with transaction.atomic():  # No fault strikes inside a transaction.
            restore.resume(taken_at, senders_stopped=True, doubt_seconds=DOUBT_SECONDS, actor=HOST)
        world.note("pauses")
        self.observer.look(world)
        request(world, HOST, self.crowd.resume, after=random.uniform(0, 10))
        self.crowd.begin()
