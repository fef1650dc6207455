"""Packs the package for pip, as PEP 517 asks. pip would have to download any other backend, even for plain files."""
import base64
import email
import hashlib
import tarfile
import zipfile
from pathlib import Path

METADATA = Path("PKG-INFO").read_text()
STEM = "{Name}-{Version}".format_map(email.message_from_string(METADATA)).replace("-", "_", 1)
PACKAGE = [*sorted(Path("thaw").glob("*.py")), Path("thaw/py.typed")]
TAG = "py3-none-any"


def record_of(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(content)}\n"


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    files = {str(path): path.read_bytes() for path in PACKAGE}
    files[f"{STEM}.dist-info/METADATA"] = METADATA.encode()
    files[f"{STEM}.dist-info/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {TAG}\n".encode()
    record = f"{STEM}.dist-info/RECORD"
    files[record] = "".join([*(record_of(*file) for file in files.items()), f"{record},,\n"]).encode()
    wheel = Path(wheel_directory, f"{STEM}-{TAG}.whl")
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    sdist = Path(sdist_directory, f"{STEM}.tar.gz")
    with tarfile.open(sdist, "w:gz") as archive:
        for path in ("PKG-INFO", "pyproject.toml", "build_backend.py", *map(str, PACKAGE)):
            archive.add(path, f"{STEM}/{path}")
    return sdist.name
