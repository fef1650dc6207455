"""A private server of Debian's unmodified PostgreSQL that compiles every query, with ORC or with libthaw-orc."""
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator, Optional

ROOT = Path(__file__).resolve().parent.parent
SETTINGS = {"listen_addresses": "", "fsync": "off", "jit": "on", "jit_above_cost": "0", "jit_inline_above_cost": "-1",
            "jit_optimize_above_cost": "-1"}
OPTIMISED = "-c jit_inline_above_cost=0 -c jit_optimize_above_cost=0"
# PostgreSQL refuses to run as root.
AS_OWNER: dict[str, Any] = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}


def install() -> Path:
    """Returns the folder of the newest PostgreSQL, which is named after its major version."""
    subprocess.run([ROOT / "scripts/install-packages", "postgresql"], check=True, stdout=sys.stderr)
    return max((path.parent.parent for path in Path("/usr/lib/postgresql").glob("*/bin/postgres")),
               key=lambda folder: int(folder.name))


def give_to_owner(folder: Path) -> None:
    if AS_OWNER:
        subprocess.run(["chown", "-R", "postgres:postgres", folder], check=True)


@dataclass
class Server:
    bin: Path
    folder: Path  # has its socket, data, log and counters

    def environment(self, options: str = "") -> dict[str, str]:
        """For its clients. `options` are settings for their connections."""
        return {"PATH": os.environ["PATH"], "PGHOST": str(self.folder), "PGUSER": "postgres", "PGDATABASE": "postgres",
                "PGOPTIONS": options}

    def sql(self, text: str, options: str = "") -> str:
        return subprocess.run([self.bin / "psql", "-qAtX", "-v", "ON_ERROR_STOP=1"], input=text, text=True, check=True,
                              stdout=subprocess.PIPE, env=self.environment(options)).stdout

    def counters(self) -> Counter[str]:
        """Thaw's, summed over the backends that have ended."""
        sums: Counter[str] = Counter()
        for path in self.folder.glob("counters-*.json"):
            sums.update({name: value for name, value in json.loads(path.read_text()).items() if type(value) is int})
            sums["backends"] += 1
        return sums

    def control(self, *words: str, env: Optional[dict[str, str]] = None) -> None:
        subprocess.run([self.bin / "pg_ctl", "--silent", "--wait", "--timeout=600", "-D", "data", *words], check=True,
                       cwd=self.folder, env=env, **AS_OWNER)

    @contextlib.contextmanager
    def running(self, variables: dict[str, str]) -> Iterator[None]:
        self.control("--log=log", "start", env={**self.environment(), **variables})
        try:
            yield
        finally:
            self.control("--mode=fast", "stop")


@contextlib.contextmanager
def cluster(postgresql: Path) -> Iterator[Server]:
    """A new cluster, which listens on a Unix socket in its own folder alone."""
    with tempfile.TemporaryDirectory(prefix="thaw-postgres-") as name:
        server = Server(postgresql / "bin", Path(name))
        give_to_owner(server.folder)
        subprocess.run([server.bin / "initdb", "--no-sync", "--no-locale", "--encoding=UTF8", "--auth=trust",
                        "--username=postgres", "data"], check=True, cwd=name, stdout=subprocess.DEVNULL, **AS_OWNER)
        settings = {**SETTINGS, "unix_socket_directories": name}
        with (server.folder / "data/postgresql.conf").open("a") as file:
            file.writelines(f"{key} = '{value}'\n" for key, value in settings.items())
        yield server


def with_thaw(server: Server, build: Path) -> dict[str, str]:
    """Installs a build where the server's user can read it, and returns the variables that make the server use it."""
    prefix = server.folder / "thaw"
    shutil.rmtree(prefix, ignore_errors=True)
    subprocess.run(["cmake", "--install", build, "--prefix", prefix], check=True, stdout=subprocess.DEVNULL)
    give_to_owner(prefix)
    return {"LD_PRELOAD": str(prefix / "lib/libthaw-orc.so.1"), "THAW_KEEP_HELPER": "1"}
