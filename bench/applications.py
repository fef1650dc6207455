"""Whole programs with a workload each, in every form that is compared: native, ordered, linked and packed."""
import os
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Callable, Optional, Sequence

from measure import Command, Outcome, drop_from_page_cache
from workshop import PROGRAMS, SQLITE_FLAGS, Workshop, script, sqlite_sources

# Lets the linker order the peer's functions, and changes no code.
SECTIONS = "-ffunction-sections"
REDIS_SOCKET = "redis.sock"


@dataclass
class Memory:
    """In KiB. `rss` and `private` are one process's, and `pss` is the sum over all."""
    rss: float
    private: float
    pss: float


def median_memory(runs: Sequence[Memory]) -> Memory:
    return Memory(*(statistics.median(getattr(run, kind) for run in runs) for kind in ("rss", "private", "pss")))


@dataclass
class Job(Command):
    """A command that runs in a new folder, where `client` can talk to it."""
    client: Optional[Callable[[Path], None]] = None

    def with_env(self, **env: object) -> "Job":
        return Job(self.words, {**self.env, **env}, client=self.client)

    def run(self) -> Outcome:
        with tempfile.TemporaryDirectory() as folder:
            if self.client:
                threading.Thread(target=self.client, args=(Path(folder),), daemon=True).start()
            return Command(self.words, self.env, Path(folder)).run()

    def memory(self, workshop: Workshop, count: int = 1) -> Memory:
        """Of `count` processes, which have all done their work and are about to exit."""
        linger = workshop.program("linger.so", "native", [PROGRAMS / "linger.c"], ["-O2", "-shared", "-fPIC"]).path
        env = {name: str(value) for name, value in self.with_env(LD_PRELOAD=linger).env.items()}
        processes = []
        try:
            for _ in range(count):
                with tempfile.TemporaryDirectory() as folder:
                    processes.append(subprocess.Popen(list(map(str, self.words)), env=env, cwd=folder,
                                                      stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
                    if self.client:
                        self.client(Path(folder))
                    if not os.WIFSTOPPED(os.waitpid(processes[-1].pid, os.WUNTRACED)[1]):
                        sys.exit(f"bench: {self.words[0]} failed")
            rollups = [read_rollup(process.pid) for process in processes]
        finally:
            for process in processes:
                process.send_signal(signal.SIGKILL)
                process.wait()
        return Memory(rollups[0]["Rss"], rollups[0]["Anonymous"], sum(rollup["Pss"] for rollup in rollups))

    def usual_memory(self, workshop: Workshop, rounds: int) -> Memory:
        """Of one process at a time."""
        drop_from_page_cache(self.words[0])
        return median_memory([self.memory(workshop) for _ in range(rounds)])


def read_rollup(pid: int) -> dict[str, int]:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()[1:]
    return {line.split(":")[0]: int(line.split()[1]) for line in lines}


@dataclass
class Application:
    name: str
    workshop: Workshop
    native: Path
    linked: Path
    link_native: Callable[[Path, list[str]], object]  # again, to that path and with those flags
    arguments: Sequence[object]
    client: Optional[Callable[[Path], None]] = field(default=None)

    def job(self, program: Path) -> Job:
        return Job([program, *self.arguments], client=self.client)

    @cached_property
    def profile(self) -> Path:
        profile = self.linked.with_name("workload.profile")
        profile.unlink(missing_ok=True)
        self.job(self.linked).with_env(THAW_PROFILE=profile).run()
        return profile

    @cached_property
    def ordered(self) -> Path:
        """The native build, with the functions that the profile names side by side."""
        order, ordered = self.native.with_name("order.txt"), self.native.with_name(f"{self.native.name}-ordered")
        order.write_text("".join(f"{line.split()[0]}\n" for line in self.profile.read_text().splitlines()[1:]))
        ordered.unlink(missing_ok=True)
        self.link_native(ordered, ["-fuse-ld=lld", f"-Wl,--symbol-ordering-file={order},--no-warn-symbol-ordering"])
        return ordered

    @cached_property
    def profiled(self) -> Path:
        return self.workshop.pack(self.linked, "kept", "--keep", self.profile)

    @cached_property
    def packed(self) -> Path:
        return self.workshop.pack(self.linked, "cold")


def from_objects(workshop: Workshop, name: str, sources: Sequence[Path], flags: Sequence[object],
                 libraries: Sequence[str], arguments: Sequence[object], embeds_ir: bool = False) -> Application:
    def link(toolchain: str, folder: Path, output: Path, options: Sequence[str] = ()) -> Path:
        Command([*workshop.compiler(toolchain), *options, *sorted(folder.glob("*.o")), *libraries, "-o", output]).run()
        return output

    def compile_all(toolchain: str) -> Path:
        has_ir = embeds_ir and toolchain == "linked"
        own_flags = [SECTIONS] if toolchain == "native" else ["-fthaw-ir"] if has_ir else []
        words = [workshop.compiler(toolchain)[0], *flags, *own_flags, "-c"]

        def make(folder: Path) -> float:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                return sum(pool.map(lambda source: Command([*words, source], cwd=folder).run().cpu, sources))

        product = f"{name.lower()}{'-ir' if has_ir else ''}-objects"
        return workshop.cached(product, toolchain, " ".join(map(str, flags)), make).path

    native, linked = compile_all("native"), compile_all("linked")
    return Application(name, workshop, link("native", native, native / name.lower()),
                       link("linked", linked, linked / name.lower()),
                       lambda output, options: link("native", native, output, options), arguments)


def sqlite(workshop: Workshop) -> Application:
    return from_objects(workshop, "SQLite", sqlite_sources(), SQLITE_FLAGS, ["-lm"], ["--size", 5, "speedtest.db"])


def cppcheck_sources() -> tuple[list[Path], list[str]]:
    """Returns the sources and their flags."""
    root = script("corpus", "cppcheck")
    folders = [root / "lib", root / "cli",
               *(root / "externals" / name for name in ("simplecpp", "tinyxml2", "picojson"))]
    return (sorted(path for folder in folders for path in folder.glob("*.cpp")),
            ["-O2", "-DNDEBUG", "-std=c++11", "-w", *(f"-I{folder}" for folder in folders)])


def cppcheck(workshop: Workshop, embeds_ir: bool = False) -> Application:
    # Without the macro, it stops at an #error in Lua's headers.
    arguments = ["--quiet", "--enable=style", "-DLLONG_MAX", script("corpus", "lua5.4") / "src/lstrlib.c"]
    application = from_objects(workshop, "Cppcheck", *cppcheck_sources(), ["-lstdc++", "-lm"], arguments, embeds_ir)
    for program in (application.native, application.linked):
        shutil.copytree(script("corpus", "cppcheck") / "cfg", program.with_name("cfg"), dirs_exist_ok=True)
    return application


# ---- Redis ----

REDIS_COMMANDS = """SET s{n} {n}|GET s{n}|INCR count|APPEND s{n} tail|EXPIRE s{n} 100|LPUSH list {n}|LRANGE list 0 9|\
RPOP list|SADD set{k} {n}|SINTER set0 set1|HSET hash{k} f{k} {n}|HGETALL hash{k}|ZADD ranks {n} m{k}|\
ZRANGEBYSCORE ranks 0 +inf LIMIT 0 5|PFADD seen {n}|PFCOUNT seen|XADD log MAXLEN 50 * n {n}|XREVRANGE log + - COUNT 2|\
SETBIT bits {k} 1|BITCOUNT bits|GEOADD places 13.{k} 38.{k} p{k}|GEODIST places p0 p1|SORT set{k} LIMIT 0 3|\
EVAL "return redis.call('get',KEYS[1])" 1 s{n}|DEL s{n}""".split("|")


def redis_requests(rounds: int) -> list[bytes]:
    return [f"{command.format(n=n, k=n % 61)}\r\n".encode() for n in range(rounds) for command in REDIS_COMMANDS]


def connect(path: Path) -> socket.socket:
    """Waits for a server that is starting."""
    connection = socket.socket(socket.AF_UNIX)
    for _ in range(10_000):
        if not connection.connect_ex(str(path)):
            return connection
        time.sleep(0.002)
    sys.exit(f"bench: no server listens on {path}")


def redis_connect(folder: Path) -> socket.socket:
    return connect(folder / REDIS_SOCKET)


def redis_pipeline(folder: Path) -> None:
    with redis_connect(folder) as connection:
        connection.sendall(b"".join(redis_requests(2000)) + b"ECHO finished\r\n")
        tail = b""
        while not tail.endswith(b"finished\r\n") and (more := connection.recv(1 << 20)):
            tail = tail[-16:] + more
        connection.sendall(b"SHUTDOWN NOSAVE\r\n")


def redis(workshop: Workshop) -> Application:
    def make_server(folder: Path, toolchain: str, *options: str) -> float:
        compiler, *link_flags = workshop.compiler(toolchain)
        env: dict[str, object] = {"CFLAGS": SECTIONS if toolchain == "native" else "",
                                  "LDFLAGS": " ".join(map(str, link_flags))}
        return Command(["make", f"-j{os.cpu_count()}", "-C", folder / "src", "MALLOC=libc", "DEBUG=", "USE_SYSTEMD=no",
                        f"CC={compiler}", *options], env).run().cpu

    def build(toolchain: str) -> Path:
        def make(folder: Path) -> float:
            shutil.copytree(script("corpus", "redis"), folder, dirs_exist_ok=True)
            return make_server(folder, toolchain, "redis-server")

        return workshop.cached("redis", toolchain, "", make).path / "src/redis-server"

    def link_native(output: Path, options: list[str]) -> float:
        linker = " ".join(map(str, [*workshop.compiler("native"), "-rdynamic", *options]))
        return make_server(output.parents[1], "native", f"REDIS_LD={linker}", f"REDIS_SERVER_NAME={output.name}",
                           output.name)

    return Application("Redis", workshop, build("native"), build("linked"), link_native,
                       ["--port", 0, "--unixsocket", REDIS_SOCKET, "--save", ""], redis_pipeline)
