"""Compiling and loading the native kernels."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import pytest

from marl.kernels.native import build, library

# Runs the tests in argv[2] on the library in argv[1].
RUN_TESTS = """
import sys, pathlib, pytest
from marl.kernels.native import build
build.library_path = lambda: pathlib.Path(sys.argv[1])
sys.exit(pytest.main([sys.argv[2], "-x", "-q", "-s", "-p", "no:cacheprovider"]))
"""


def test_a_change_to_the_source_names_another_library(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "SOURCE", tmp_path)
    (tmp_path / "kernels.h").write_text("int a;")
    before = build.library_path()
    assert build.library_path() == before
    (tmp_path / "kernels.h").write_text("int b;")
    assert build.library_path() != before


def test_without_a_compiler_the_error_says_how_to_get_one(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", str(tmp_path / "no-such-compiler"))
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(build.BuildError, match="pip install ziglang"):
        build.compile_library(tmp_path / "kernels.so")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux links the kernels to TensorFlow by name.")
def test_loading_the_kernels_keeps_tensorflows_symbols_from_other_libraries():
    """A package with an LLVM of its own, such as Triton, aborts if it finds TensorFlow's."""
    assert hasattr(library.load().functions, "TF_NewStatus")
    assert not hasattr(ctypes.CDLL(None), "TF_NewStatus")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="It preloads GCC's sanitizer.")
@pytest.mark.parametrize("sizes", ["avx2", "avx512"])
def test_the_kernels_pass_their_tests_under_the_sanitizers(sizes, tmp_path, monkeypatch):
    """AVX-512's vectors and tiles also run on AVX2's instructions, so that most machines can check them."""
    monkeypatch.setenv("CC", "gcc")
    instructions = [flag for flag in build.X86["avx2"] if flag.startswith("-m")]
    geometry = [flag for flag in build.X86[sizes] if flag.startswith("-D")]
    monkeypatch.setitem(build.X86, "avx2", instructions + geometry)
    library = tmp_path / "kernels.so"
    build.compile_library(library, ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"])

    runtimes = [
        subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    done = subprocess.run(
        [sys.executable, "-c", RUN_TESTS, library, Path(__file__).with_name("test_native.py")],
        env=os.environ | {"LD_PRELOAD": " ".join(runtimes), "ASAN_OPTIONS": "detect_leaks=0"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
