# SPDX-License-Identifier: MIT
"""Builds the wheel with the standard library and a C compiler, so that pip needs no network."""

import base64
import hashlib
import os
import shlex
import subprocess
import sysconfig
import tempfile
import tomllib
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent


class UnsupportedOperation(Exception):
    """Tells the installer to build the wheel from the tree."""


def compile_extension() -> bytes:
    """The library is compiled in: the module needs nothing else installed."""
    library = HERE.parent / "lib"
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "_native.so")
        subprocess.run([
            *shlex.split(os.environ.get("CC", "cc")), "-O2", "-shared", "-fPIC", "-D_GNU_SOURCE",
            "-fvisibility=hidden", *shlex.split(os.environ.get("CFLAGS", "")),
            f"-I{sysconfig.get_path('include')}", f"-I{library}", f"-I{HERE.parents[1] / 'uapi'}",
            HERE / "native.c", *sorted(library.glob("*.c")), "-o", output,
        ], check=True)
        return output.read_bytes()


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def build_wheel(wheel_directory: str, config_settings: object = None,
                metadata_directory: str | None = None) -> str:
    project = tomllib.loads((HERE / "pyproject.toml").read_text())["project"]
    release = f"{project['name']}-{project['version']}"
    tag = "cp311-abi3-" + sysconfig.get_platform().replace("-", "_")
    info = f"{release}.dist-info"

    files = {f"kcache/{path.name}": path.read_bytes() for path in sorted(HERE.glob("kcache/*.py*"))}
    files["kcache/py.typed"] = b""
    files["kcache/_native.abi3.so"] = compile_extension()
    files[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {project['version']}\n"
        f"Summary: {project['description']}\nLicense: MIT\n"
        f"Requires-Python: {project['requires-python']}\n").encode()
    files[f"{info}/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: kcache\nRoot-Is-Purelib: false\nTag: {tag}\n").encode()
    record = "".join(record_line(*file) for file in files.items()) + f"{info}/RECORD,,\n"
    files[f"{info}/RECORD"] = record.encode()

    wheel_name = f"{release}-{tag}.whl"
    with zipfile.ZipFile(Path(wheel_directory, wheel_name), "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    return wheel_name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("the source distribution is kcache's whole tree")
