"""Builds the wheel for pip: the package, and the muster command from this checkout. It needs Go.

It is a PEP 517 back end with no requirements, so that pip needs no package index, which clusters often cannot reach.
GOOS and GOARCH choose another platform.
"""

import base64
import hashlib
import os
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

VERSION = "0.1.0"
METADATA = f"""\
Metadata-Version: 2.1
Name: muster
Version: {VERSION}
Summary: Run Python functions and commands in parallel, on one machine or a thousand
Requires-Python: >=3.10
Requires-Dist: cloudpickle>=2.2
"""

HERE = Path(__file__).resolve().parent
# The command is static, so on Linux any C library will do.
PLATFORMS = {
    "linux/amd64": ["manylinux2014_x86_64", "musllinux_1_1_x86_64"],
    "linux/arm64": ["manylinux2014_aarch64", "musllinux_1_1_aarch64"],
    "darwin/amd64": ["macosx_12_0_x86_64"],
    "darwin/arm64": ["macosx_12_0_arm64"],
}


def _go(*args: str) -> str:
    if shutil.which("go") is None:
        raise SystemExit("building muster needs Go (https://go.dev/dl); install it, or install a wheel that was built elsewhere")
    return subprocess.run(["go", *args], cwd=HERE, env={**os.environ, "CGO_ENABLED": "0"}, check=True, stdout=subprocess.PIPE, text=True).stdout


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None) -> str:
    target = "/".join(_go("env", "GOOS", "GOARCH").split())
    if target not in PLATFORMS:
        raise SystemExit(f"muster has no wheel for {target}; it has them for {', '.join(PLATFORMS)}")
    stem, platforms = f"muster-{VERSION}", PLATFORMS[target]
    files = {f"muster/{path.name}": path.read_bytes() for path in sorted((HERE / "muster").iterdir()) if path.suffix in (".py", ".typed")}
    command = f"{stem}.data/scripts/muster"
    with tempfile.TemporaryDirectory() as folder:
        _go("build", "-ldflags=-s -w", "-o", folder, "../../../cmd/muster")
        files[command] = Path(folder, "muster").read_bytes()
    tags = "".join(f"Tag: py3-none-{platform}\n" for platform in platforms)
    files[f"{stem}.dist-info/METADATA"] = METADATA.encode()
    files[f"{stem}.dist-info/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: muster\nRoot-Is-Purelib: false\n{tags}".encode()
    record = f"{stem}.dist-info/RECORD"
    files[record] = "".join([*(f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items()), f"{record},,\n"]).encode()

    name = f"{stem}-py3-none-{'.'.join(platforms)}.whl"
    with zipfile.ZipFile(Path(wheel_directory, name), "w") as wheel:
        for path, content in files.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (0o100755 if path == command else 0o100644) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return name


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()


class UnsupportedOperation(Exception):
    """PEP 517 has front ends build a wheel directly when build_sdist raises this."""


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("the source is muster's whole repository, so there is no source archive; build a wheel")
