"""One copy of an environment in a process of its own.

It is a fresh interpreter: `multiprocessing` would either run the user's script again, or inherit
the very simulator that must not be shared.
"""

import contextlib
import operator
import socket
import subprocess
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import gymnasium as gym

from rllib_nodeq.errors import EnvironmentFailure, NodeQError
from rllib_nodeq.rollouts.adapters import Adapter, Agent, Turn, adapt
from rllib_nodeq.rollouts.environments import Description

_SECONDS_TO_CLOSE = 5


class Subprocess(Adapter):
    """Builds an environment with `make` in a child process, and plays it from this one.

    `env` forwards calls of the environment's methods, and gives copies of its attributes.
    """

    def __init__(self, make: Callable[[], Any]) -> None:
        ours, theirs = socket.socketpair()
        program = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as m; m.serve()"
        with theirs:
            # In its own session it outlives a Ctrl-C, and ends when its socket closes.
            self._process = subprocess.Popen(
                [sys.executable, "-c", program, str(theirs.fileno()), *sys.path],
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._connection = Connection(ours.detach())
        # The child has not seen the calls of `gym.register` that this process has.
        own = {k: v for k, v in gym.registry.items() if "gymnasium." not in str(v.entry_point)}
        self._send(own, make)
        self.env, self.done = _Forwarded(self, ()), True

    def describe(self) -> Description:
        """Wait until the environment is built, and return its description."""
        description: Description = self._receive()
        self.agents, self.metadata = list(description.spaces), description.metadata
        self.is_multi_agent = description.is_multi_agent
        return description

    def reset(self, seed: int | None) -> list[Turn]:
        """Start an episode."""
        return self.call(operator.methodcaller("reset", seed))

    def step(self, actions: dict[Agent, Any]) -> list[Turn]:
        """Apply the actions, and wait for the result."""
        return self.start_step(actions)()

    def start_step(self, actions: dict[Agent, Any]) -> Callable[[], list[Turn]]:
        """Send the actions, and return a function that waits for the result."""
        self._send(operator.methodcaller("step", actions))
        return self._receive

    def call(self, function: Callable[[Adapter], Any]) -> Any:
        """Return `function` of the adapter in the child."""
        self._send(function)
        return self._receive()

    def close(self) -> None:
        """Let the child close its environment, or end it if it will not."""
        self._connection.close()
        try:
            self._process.wait(_SECONDS_TO_CLOSE)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _send(self, *message: Any) -> None:
        with contextlib.suppress(ConnectionError):  # Receiving reports it.
            self._connection.send_bytes(cloudpickle.dumps(message))

    def _receive(self) -> Any:
        try:
            result, self.done = cloudpickle.loads(self._connection.recv_bytes())
        except (EOFError, ConnectionError):
            raise EnvironmentFailure("The environment's process has died.") from None
        if isinstance(result, Exception):
            raise result
        return result


class _Forwarded:
    """An attribute of the environment in the child: the environment itself, or a method."""

    def __init__(self, owner: Subprocess, path: tuple[str, ...]) -> None:
        vars(self).update(_owner=owner, _getter=operator.attrgetter(".".join(("env", *path))))
        vars(self).update(_path=path)

    def __getattr__(self, name: str) -> Any:
        getter, forwarded = self._getter, _Forwarded(self._owner, (*self._path, name))

        def read(adapter: Adapter) -> list[Any]:
            value = getattr(getter(adapter), name)
            return [] if callable(value) or name in ("unwrapped", "env") else [value]

        return next(iter(self._owner.call(read)), forwarded)

    def __setattr__(self, name: str, value: Any) -> None:
        getter = self._getter
        self._owner.call(lambda adapter: setattr(getter(adapter), name, value))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        getter = self._getter
        return self._owner.call(lambda adapter: getter(adapter)(*args, **kwargs))


def serve() -> None:
    """The child's side: build the environment, then answer until the socket closes."""
    connection = Connection(int(sys.argv[1]))
    adapter: Any = None
    with contextlib.suppress(EOFError, ConnectionError):
        while message := connection.recv_bytes():
            result: Any
            try:
                *registry, function = cloudpickle.loads(message)
                if adapter is None:
                    gym.registry.update(*registry)
                    adapter = adapt(function())
                    function = Description.of
                result = function(adapter)
                answer = cloudpickle.dumps((result, adapter.done))
            except (NodeQError, AttributeError) as error:
                answer = cloudpickle.dumps((error, False))
            except Exception:
                answer = cloudpickle.dumps((EnvironmentFailure(traceback.format_exc()), False))
            connection.send_bytes(answer)
    if adapter is not None:
        adapter.close()
