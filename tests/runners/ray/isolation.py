"""Ray's defaults reach for outside addresses, so whatever starts Ray runs where there are none."""

import functools
import shutil
import subprocess
import sys
import time
from pathlib import Path

from tests.runs import ROOT, fresh_environment

_RAISE_LOOPBACK = (
    "import fcntl, os, socket, struct, sys; "
    "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1)); "
    "os.execvp(sys.argv[1], sys.argv[1:])"
)
LOOPBACK_ONLY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
}


@functools.cache
def namespace():
    """The start of a command that runs in a network namespace with only loopback, if one can be made."""
    for flags in ("--net", "--map-root-user --net") if shutil.which("unshare") else ():
        prefix = ["unshare", *flags.split(), sys.executable, "-c", _RAISE_LOOPBACK]
        if subprocess.run([*prefix, "true"], capture_output=True).returncode == 0:
            return prefix
    return []


def isolated(command, home, guarded=True, **options):
    """Start `command`. With `guarded` off, only the product's own care and the namespace hold Ray back."""
    assert guarded or namespace()
    home.mkdir(exist_ok=True)
    environment = fresh_environment() | {"HOME": str(home), "PYTHONPATH": f"{ROOT}:{ROOT / 'envs'}"}
    environment |= {"MPLCONFIGDIR": str(_matplotlib_folder()), "MARL_TEST_HOME": str(home)}
    if guarded:
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        environment |= LOOPBACK_ONLY
    return subprocess.Popen([*namespace(), *map(str, command)], env=environment, text=True, **options)


def survivors(home, seconds=30):
    """The commands of processes that `isolated` began with this home, if they do not end soon."""
    deadline, mark = time.monotonic() + seconds, f"MARL_TEST_HOME={home}\0".encode()
    while True:
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            try:
                if (folder / "cwd").readlink() == home.parent or mark in (folder / "environ").read_bytes():
                    found.append((folder / "cmdline").read_text())
            except OSError:
                continue
        if not found or time.monotonic() > deadline:
            return found
        time.sleep(0.2)


def _matplotlib_folder():
    import matplotlib

    return matplotlib.get_cachedir()  # a new home would have its fonts listed anew
