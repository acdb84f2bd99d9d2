"""The callbacks of a build or a load, which carry exceptions and Ctrl-C across the library."""

import contextlib
import ctypes
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import FrameType
from typing import Any

from octane._arrays import point, to_host
from octane._library import CANCELLED, Callbacks, Error, Handle, NextBatch, Progress, Tensor, encode

ProgressFunction = Callable[[str, int, int], None]


class Job:
    def __init__(
        self, batches: Iterable[Mapping[str, Any]] | None, progress: ProgressFunction | None
    ) -> None:
        self._batches = None if batches is None else iter(batches)
        self._progress = progress
        self._lent: object = None  # what the library reads of the latest batch
        self._failure: BaseException | None = None
        self._may_raise = False

    def run(self, function: str, *arguments: object) -> Handle:
        callbacks = Callbacks(progress=Progress(self._guarded(self._report)))
        if self._batches is not None:
            callbacks.next_batch = NextBatch(self._guarded(self._lend))
        with self._deferred_interrupts():
            try:
                engine = Handle(function, *arguments, ctypes.byref(callbacks))
            except Error:
                if self._failure is None:
                    raise
        if self._failure is not None:
            raise self._failure
        return engine

    def _guarded(self, callback: Callable[..., None]) -> Callable[..., int]:
        def guarded(_user: object, *arguments: object) -> int:
            try:
                try:
                    self._may_raise = True
                    if self._failure is None:
                        callback(*arguments)
                finally:
                    self._may_raise = False
            except BaseException as failure:
                self._failure = failure
            return 0 if self._failure is None else CANCELLED

        return guarded

    @contextlib.contextmanager
    def _deferred_interrupts(self) -> Iterator[None]:
        """Python runs a signal's handler as a callback starts, where ctypes drops exceptions."""
        previous = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(previous):
            yield
            return

        def handle(number: int, frame: FrameType | None) -> None:
            try:
                previous(number, frame)
            except BaseException as failure:
                if self._may_raise:
                    raise
                self._failure = failure

        signal.signal(signal.SIGINT, handle)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)

    def _report(self, phase: bytes, done: int, total: int) -> None:
        if self._progress is not None:
            self._progress(phase.decode(), done, total)

    def _lend(self, first: Any, count: Any) -> None:  # noqa: ANN401
        assert self._batches is not None
        batch = next(self._batches, {})
        arrays = {name: to_host(value) for name, value in batch.items()}
        tensors = (Tensor * len(arrays))()
        for i, (name, array) in enumerate(arrays.items()):
            tensors[i].name = encode(name)
            point(tensors[i], array, f"calibration input {name!r}")
        self._lent = arrays, tensors
        first[0], count[0] = ctypes.addressof(tensors), len(arrays)
