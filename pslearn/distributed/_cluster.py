"""Keep shards on Dask workers, map a function over them, and add the results up in a tree."""

import operator
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

from pslearn._data import FileShard, MemoryShard, Shard

_ATTEMPTS = 5
_WAIT_FOR_WORKERS = 120  # seconds


class Cluster:
    """Shards in a fixed number of groups, each resident on one worker.

    A lost worker's groups move to the others. Groups and the order of their sum stay as they were,
    so the result does not depend on what happened to the workers.
    """

    def __init__(self, client: Any, shards: Sequence[Shard], n_groups: int) -> None:
        self.client, self._shards = client, shards
        self.groups = [range(k, len(shards), n_groups) for k in range(min(n_groups, len(shards)))]
        self._resident: dict[int, tuple[str, list[Any]]] = {}  # group -> worker, futures of shards

    def sum(self, function: Callable[..., Any], shared: Any, groups: list[int]) -> Any:
        """The sum of ``function(group, its shards, shared)`` over ``groups``."""
        from distributed import KilledWorker

        for attempt in range(1, _ATTEMPTS + 1):
            workers = live_workers(self.client)
            try:
                return self._try_sum(function, shared, groups, workers)
            except Exception as error:
                # A call that races with a worker's death fails in many ways, KeyError among them.
                lost = isinstance(error, CancelledError | KilledWorker | OSError)
                if not lost and set(workers) <= self.client.nthreads().keys():
                    raise
                if attempt == _ATTEMPTS:
                    raise RuntimeError(
                        f"One pass failed {attempt} times, last with {error!r:.200}. The Dask "
                        "workers may be short of memory: see their logs."
                    ) from error
                time.sleep(0.2 * attempt)  # until the scheduler has noticed

    def _try_sum(
        self, function: Callable[..., Any], shared: Any, groups: list[int], workers: list[str]
    ) -> Any:
        client = self.client
        self._settle(workers)
        # Sent once; the other workers fetch it from their peers.
        sent = _send(client, shared, self._resident[groups[0]][0])
        level = []
        for group in groups:
            worker, shards = self._resident[group]
            level.append((worker, _submit(client, worker, function, group, shards, sent)))
        while len(level) > 1:
            pairs = zip(level[::2], level[1::2], strict=False)
            added = [(at, _submit(client, at, operator.add, a, b)) for (at, a), (_, b) in pairs]
            level = added + level[2 * len(added) :]
        return level[0][1].result()

    def _settle(self, workers: list[str]) -> None:
        self._resident = {
            group: (worker, futures)
            for group, (worker, futures) in self._resident.items()
            if worker in workers and all(future.status == "finished" for future in futures)
        }
        for group, numbers in enumerate(self.groups):
            if group not in self._resident:
                taken = [worker for worker, _ in self._resident.values()]
                worker = min(workers, key=taken.count)
                self._resident[group] = worker, self._place(numbers, worker)

    def _place(self, numbers: range, worker: str) -> list[Any]:
        """A worker that sees a shard's file maps it. Any other is sent the contents."""
        shards = [self._shards[i] for i in numbers]
        sent = [_send(self.client, shard, worker) for shard in shards]
        checks = [_submit(self.client, worker, _can_load, future) for future in sent]
        return [
            future if loads else _send(self.client, MemoryShard(shard.load()), worker)
            for shard, future, loads in zip(shards, sent, self.client.gather(checks), strict=True)
        ]


def live_workers(client: Any) -> list[str]:
    while not (workers := client.nthreads()):
        try:
            # An adaptive cluster starts a worker only when a task waits for one.
            client.submit(int, pure=False).result(_WAIT_FOR_WORKERS)
        except TimeoutError:
            raise RuntimeError(
                f"The Dask cluster has had no worker for {_WAIT_FOR_WORKERS} seconds. Start some."
            ) from None
    return sorted(workers)


def _send(client: Any, value: Any, worker: str) -> Any:
    return client.scatter([value], workers=[worker], hash=False, timeout=_WAIT_FOR_WORKERS)[0]


def _submit(client: Any, worker: str, function: Callable[..., Any], *arguments: Any) -> Any:
    # A task that insisted on a dead worker would wait for ever.
    return client.submit(
        function, *arguments, workers=[worker], allow_other_workers=True, pure=False
    )


def _can_load(shard: Shard) -> bool:
    try:
        (replace(shard, verified=False) if isinstance(shard, FileShard) else shard).load()
    except (OSError, ValueError):
        return False
    return True
