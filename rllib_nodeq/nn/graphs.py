"""Replaying a function's kernels as one CUDA graph, as launching them costs more than they do."""

import warnings
from collections.abc import Callable, Hashable
from typing import Any

import torch

_WARM_UP_CALLS, _MAX_GRAPHS = 3, 8


class Graphed[Result]:
    """Calls `function`, through a CUDA graph where that is possible.

    The function takes hashable arguments, and reads all else from tensors that stay in place. One
    that waits for the host, as an adaptive solver does, is found out and simply called. A result
    is overwritten by the next call.

    Args:
        function: What to run.
        enabled: False off a GPU.
        generator: The function's source of random numbers, if it is not torch's own.
    """

    def __init__(
        self, function: Callable[..., Result], enabled: bool, generator: Any = None
    ) -> None:
        self._function, self._generator, self.enabled = function, generator, enabled
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Result]] = {}
        self._calls = 0

    def clear(self) -> None:
        """Forget the graphs, as a tensor that they read has been replaced."""
        self._graphs.clear()

    def __call__(self, *arguments: Hashable) -> Result:
        if not self.enabled:
            return self._function(*arguments)
        if self._calls < _WARM_UP_CALLS:
            return self._warm_up(arguments)
        if arguments not in self._graphs:
            if len(self._graphs) >= _MAX_GRAPHS:
                self.clear()
            graph = torch.cuda.CUDAGraph()
            if self._generator is not None:
                graph.register_generator_state(self._generator)
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                self._graphs[arguments] = graph, self._function(*arguments)
        graph, result = self._graphs[arguments]
        graph.replay()
        return result

    def _warm_up(self, arguments: tuple[Hashable, ...]) -> Result:
        self._calls += 1
        usual = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                result = self._function(*arguments)
            finally:
                torch.cuda.set_sync_debug_mode(usual)
        # The first call fills caches from the host.
        if self._calls > 1 and any("called a synchronizing" in str(w.message) for w in caught):
            self.enabled = False
        return result
