"""What a run takes from the machine that it is on."""

import sys

import pytest

from marl import InputError
from marl.config.checks import memory
from marl.kernels.native import library
from marl.store.folder import RunFolder
from marl.training.machine import describe_runtime, record_runtime


@pytest.mark.parametrize(
    ("listing", "files"),
    [
        ("0::/slurm/job/step", {"slurm/job/step/memory.max": "max", "slurm/job/memory.max": "2000000000"}),
        ("5:cpu:/other\n4:memory:/slurm/job", {"memory/slurm/job/memory.limit_in_bytes": "2000000000"}),
        ("4:memory:/docker/unmounted", {"memory/memory.limit_in_bytes": "2000000000"}),
    ],
)
def test_a_cgroups_limit_is_found_in_either_version(listing, files, tmp_path):
    for name, text in {"../../../proc/self/cgroup": listing, **files}.items():
        file = (tmp_path / "sys/fs/cgroup" / name).resolve()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text + "\n")
    assert list(memory.cgroup_limits(tmp_path)) == [2_000_000_000]


@pytest.mark.skipif(sys.platform != "linux", reason="cgroups are Linux's")
def test_a_run_that_exceeds_its_cgroups_limit_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "cgroup_limits", lambda: [900_000_000, 500_000_000])
    memory.check_memory({"batch_size": 400_000_000})
    with pytest.raises(InputError, match=r"limited to 0\.5 GB\. Lower batch_size"):
        memory.check_memory({"batch_size": 600_000_000})


def test_another_cpu_form_is_named_on_resume(finished):
    folder = RunFolder(finished)
    now = describe_runtime("native")
    folder.note(runtime=now | {"cpu_form": "another"})
    (warning,) = record_runtime(folder, now)
    assert warning.endswith(f"cpu_form was another, and is {library.load().form}.")
