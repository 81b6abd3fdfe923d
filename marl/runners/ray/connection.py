"""Join a Ray cluster, or start one that stays on this machine."""

from __future__ import annotations

import ipaddress
import logging
import os
import shutil
import signal
import site
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from marl.errors import InputError, RunError, one_line
from marl.extras import require
from marl.runners.ray.reaper import reaped
from marl.runtime import environment, stderr_dropped
from marl.runtime.scratch import Scratch

_SECONDS_TO_ANSWER = 5
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": ""}
# Despite its name this holds on Linux too. Ray then binds to loopback, and does not look for its outward
# address by aiming a socket at a public server.
_ONE_MACHINE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_HTTP2_OPENING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])


def check_address(address: str | None) -> None:
    """Refuse a bad or unreachable address at once, since Ray would retry it for minutes."""
    require("ray", "Running on Ray", "ray")
    if address in (None, "auto"):
        return
    remedy = "Give the head's address as `ray start --head` printed it, and check that the cluster is up."
    try:
        with socket.create_connection(_host_and_port(address or ""), _SECONDS_TO_ANSWER) as connection:
            if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
                return
            connection.sendall(_HTTP2_OPENING)
            speaks_grpc = connection.recv(9)[3:4] == b"\4"  # such a server answers with its settings
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot reach Ray at {address}: {error}. {remedy}") from None
    if not speaks_grpc:
        raise InputError(f"What listens at {address} is not a Ray head; is it the dashboard? {remedy}")


@contextmanager
def connected(address: str | None, cpus: int = 1) -> Iterator[bool]:
    """Join the cluster at `address`, or else start a Ray with `cpus` CPUs. Yield whether it started one.

    A program that has called `ray.init` itself keeps its connection.
    """
    check_address(address)
    import ray

    if ray.is_initialized():
        yield False
        return
    with ExitStack() as stack:
        stack.enter_context(environment(_QUIET))
        if address is None or (address != "auto" and _is_loopback(_host_and_port(address)[0])):
            stack.enter_context(_one_machine())
        home = None if address else stack.enter_context(_scratch_home())
        afterwards = stack.enter_context(ExitStack())  # closes after Ray has shut down
        stack.callback(ray.shutdown)
        options = {} if address else {"num_cpus": cpus, "num_gpus": 0, "include_dashboard": False}
        try:
            with (
                _own_signals(),
                environment({"HOME": home, "PYTHONUSERBASE": site.getuserbase()} if home else {}),
            ):
                ray.init(address or "local", logging_level=logging.ERROR, log_to_driver=False, **options)
        except Exception as error:
            if address is None:
                raise RunError(f"Ray did not start. {one_line(error)}.") from error
            raise InputError(
                f"Cannot join the Ray cluster at {address}. {one_line(error)}.\n"
                "Run this on one of its nodes, "
                "with the cluster's versions of Ray and Python, and its token in ~/.ray/auth_token."
            ) from None
        if address is None:
            started = ray._private.worker._global_node.live_processes()
            afterwards.enter_context(reaped([process.pid for _, process in started]))
        yield address is None


def _host_and_port(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address:
            return parts.hostname, parts.port
    raise InputError(
        f"'{address}' is not the address of a Ray head. Give `auto`, or host:port such as 10.0.0.5:6379. "
        "Ray Client (ray://) is not supported."
    )


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


@contextmanager
def _one_machine() -> Iterator[None]:
    from ray._private import ray_constants  # it read the variable on import

    before = ray_constants.ENABLE_RAY_CLUSTER
    ray_constants.ENABLE_RAY_CLUSTER = False
    try:
        with environment(_ONE_MACHINE):
            yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


@contextmanager
def _scratch_home() -> Iterator[str]:
    """Make a temporary home folder for Ray, with an empty `ray_bootstrap_config.yaml`.

    Even with usage reporting off, Ray queries the clouds' metadata addresses unless it finds this file.
    """
    from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled

    with closing(Scratch("marl-ray-")) as scratch:
        home = str(scratch.path)
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        # A process keeps the first token that it reads, so every Ray that it starts must have the same one.
        with suppress(OSError, RuntimeError), stderr_dropped():
            ensure_token_if_auth_enabled()
            shutil.copytree(Path.home() / ".ray", Path(home, ".ray"))
            Path(home, ".ray").chmod(0o700)
        yield home


@contextmanager
def _own_signals() -> Iterator[None]:
    """Restore the SIGTERM handler afterwards. Ray replaces it, and a run needs it to write a checkpoint."""
    handler: Any = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler or signal.SIG_DFL)
