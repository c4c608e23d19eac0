"""Runs trials out of the caller's way, and remembers what they found while it holds."""

import functools
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch

from hone._swap.description import Description, Differs
from hone._swap.randomness import watch_draws
from hone._swap.stand_in import Call
from hone._swap.variables import Variables

Found = TypeVar("Found")
_MOST_DESCRIPTIONS = 256
_MOST_SETTINGS = 4
_MOST_FINDINGS = 4096


class Memory:
    """What is known of the modules of one description, for one setting of the variables."""

    def __init__(self, description: Description) -> None:
        self.description = description
        self._findings: dict[Hashable, Any] = {}
        self.variables = Variables(description, self._findings.clear)

    def find(
        self, work: Callable[..., Found], call: Call, device: str, *rest: Hashable
    ) -> Found | Differs:
        """As attempt(), but only once."""
        key = (work, call, device, *rest)
        return self.recall(key, device, lambda: self.attempt(work, call, device, *rest))

    def recall(self, key: Hashable, device: str, make: Callable[[], Found]) -> Found | Differs:
        found: Found | None = self._findings.get(key)
        if found is not None:
            return found
        if device != "cpu" and torch.cuda.is_current_stream_capturing():
            return Differs("it cannot be tried while a graph is being captured")
        found = make()
        if len(self._findings) >= _MOST_FINDINGS:
            self._findings.clear()
        self._findings[key] = found
        return found

    def attempt(
        self, work: Callable[..., Found], call: Call, device: str, *rest: Any
    ) -> Found | Differs:
        """What work(description, call, device, *rest) returns, or the Differs that it raises."""

        def run() -> Found | Differs:
            try:
                return work(self.description, call, device, *rest)
            except Differs as reason:
                # Its traceback would keep the tensors.
                return type(reason)(str(reason))

        def alone() -> Found | Differs:
            # On a busy machine, waiting for other threads takes far longer than small products do.
            threads = torch.get_num_threads()
            torch.set_num_threads(1)
            try:
                # The caller may be autograd's own thread for the GPU, recomputing a checkpoint.
                with torch.autograd.set_multithreading_enabled(False):
                    found, draws = watch_draws(lambda: self.variables.watch(run), device)
            finally:
                torch.set_num_threads(threads)
            return Differs("it draws random numbers") if draws else found

        # A new thread has none of the caller's modes: autocast, inference, tracing or a device.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(alone).result()

    @functools.cached_property
    def guard(self) -> Any:
        """Makes torch.compile compile again when a variable has changed."""
        from torch._dynamo.source import GlobalStateSource

        def add(builder: Any, _guard: Any) -> None:
            code = ["hone_variables.are_unchanged()"]
            scope = {"hone_variables": self.variables}
            builder.add_python_lambda_leaf_guard_to_root(code, code, closure_vars=scope)

        return GlobalStateSource().make_guard(add)


@functools.lru_cache(maxsize=_MOST_DESCRIPTIONS)
def _memories(_description: Description) -> deque[Memory]:
    """Several, so that a flag that is turned on and off costs no trial each time."""
    return deque(maxlen=_MOST_SETTINGS)


def memory_of(description: Description) -> Memory:
    memories = _memories(description)
    for memory in tuple(memories):
        if memory.variables.are_unchanged():
            return memory
    memories.appendleft(memory := Memory(description))
    return memory
