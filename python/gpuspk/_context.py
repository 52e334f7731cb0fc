"""Where work runs.

Each thread has a context of its own on each device, so threads do not wait for each other. An
object stays in the context that made it, and a lock lets other threads take turns with it.
"""

import itertools
import os
import re
import threading
import time
import weakref
from typing import Any, NamedTuple

from . import _core
from ._errors import warn

HOST = -1
"""A place is this, or the number of a GPU."""

_MOST_EXPRESSIONS = 128
_FORK_WAIT_SECONDS = 2.0


def name_of(place: int) -> str:
    return "cpu" if place == HOST else f"cuda:{place}"


def _options_for(device: str | None) -> dict[str, object]:
    if device is None:
        return {}
    parts = re.fullmatch(r"(cpu)|(cuda)(?::([0-9]+))?", device)
    if not parts:
        raise ValueError(f"device is {device!r}, not 'cpu', 'cuda' or one such as 'cuda:1'")
    return {"backend": parts[1] or parts[2], "device": parts[3] and int(parts[3])}


class _Settings(NamedTuple):
    device: str | None = None
    threads: int | None = None
    memory_limit: int | None = None


class Context:
    def __init__(self, device: str | None, settings: _Settings) -> None:
        self.core = _core.Context(settings._asdict() | {"device": None} | _options_for(device))
        self.place = self.core.device
        self.lock = threading.RLock()
        self.stream = 0
        self.expressions: dict[str, _core.Expression] = {}
        _everyone[next(_numbers)] = self
        about = self.core.info()
        if about["gpu_unused"]:
            warn(f"running on the CPU, since the GPU cannot be used: {about['fallback_reason']}")

    def expression(self, text: str) -> _core.Expression:
        """Parse the text, unless it is among those used last, which keep their kernels."""
        parsed = self.expressions.pop(text, None) or _core.Expression.parse(self.core, text)
        self.expressions[text] = parsed
        if len(self.expressions) > _MOST_EXPRESSIONS:
            del self.expressions[next(iter(self.expressions))]
        return parsed


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.settings = _Settings()
        self.contexts: dict[str | None, Context] = {}
        self.held_for_fork: list[Context] = []


_settings = _Settings()
_thread = _ThreadState()
_numbers = itertools.count()
_everyone: "weakref.WeakValueDictionary[int, Context]" = weakref.WeakValueDictionary()


def _all_contexts() -> list[Context]:
    return [context for ref in _everyone.valuerefs() if (context := ref())]


def context_on(device: object = None) -> Context:
    """Give this thread's context on a device, or on the default one."""
    settings = _settings
    if _thread.settings is not settings:
        _thread.settings, _thread.contexts = settings, {}
    name = settings.device if device is None else str(device)
    contexts = _thread.contexts
    if name not in contexts:
        fresh = Context(name, settings)
        contexts[name] = contexts.setdefault(name_of(fresh.place), fresh)
    return contexts[name]


def configure(
    *, device: object = None, threads: int | None = None, memory_limit: int | None = None
) -> None:
    """Set the defaults of later calls, in all threads. What is left out is reset.

    Objects that exist already keep the settings that they were made with.

    Args:
        device: Where arrays in host memory are computed on: "cpu", "cuda" or one such as "cuda:1".
            The default is what GPUSPK_BACKEND names, and otherwise the GPU if there is one.
        threads: The CPU threads of each call. The default is OpenMP's.
        memory_limit: The most bytes that gpuspk may hold for each Python thread on each device.

    >>> gpuspk.configure(device="cpu", threads=2)
    >>> gpuspk.info().threads
    2
    >>> gpuspk.configure()
    """
    global _settings
    settings = _Settings(None if device is None else str(device), threads, memory_limit)
    context = Context(settings.device, settings)
    _thread.contexts = {settings.device: context, name_of(context.place): context}
    _settings = _thread.settings = settings


class Info(NamedTuple):
    """A device, and what the calling thread holds on it. Memory is in bytes."""

    device: str
    backend: str
    device_name: str
    instruction_set: str
    fallback_reason: str
    """Why the GPU was not taken by default, or an empty string."""
    threads: int
    memory_total: int
    memory_in_use: int
    memory_cached: int
    memory_peak: int
    compilations: int
    """The kernels that were compiled for the expressions that are remembered."""


def info(device: object = None) -> Info:
    """Describe a device, by default the one that host arrays are computed on.

    >>> gpuspk.info("cpu").backend
    'omp'
    """
    context = context_on(device)
    with context.lock:
        fields: dict[str, Any] = context.core.info()
        del fields["gpu_unused"]
        compilations = sum(each.compilations() for each in context.expressions.values())
    return Info(device=name_of(context.place), compilations=compilations, **fields)


def trim() -> None:
    """Give back the memory that is cached for reuse, on all devices.

    >>> gpuspk.trim()
    >>> gpuspk.info().memory_cached
    0
    """
    for context in _all_contexts():
        if not context.core.is_lost():
            with context.lock:
                context.core.trim()


def release_graphs() -> None:
    """Free the scratch of all the CUDA graphs that calls were captured in. None may run again.

    >>> gpuspk.release_graphs()
    """
    for context in _all_contexts():
        if not context.core.is_lost():
            with context.lock:
                context.core.release_graphs()


def _before_fork() -> None:
    """Let other threads finish short calls. The child cannot use a context that is in mid-call."""
    deadline = time.monotonic() + _FORK_WAIT_SECONDS
    for context in _all_contexts():
        if context.lock.acquire(timeout=max(deadline - time.monotonic(), 0)):
            _thread.held_for_fork.append(context)


def _after_fork_in_parent() -> None:
    while _thread.held_for_fork:
        _thread.held_for_fork.pop().lock.release()


def _after_fork_in_child() -> None:
    _thread.held_for_fork = []
    for context in _all_contexts():
        context.lock = threading.RLock()
    usable = {name: each for name, each in _thread.contexts.items() if not each.core.is_lost()}
    _thread.contexts = usable


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
