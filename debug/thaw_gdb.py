"""Gives gdb the names, lines and variables of code that Thaw moved before gdb came: in a core file, or on attaching.

A program that gdb starts needs none of this. The work is done by libthaw-debug.so, beside this file, which reads the
process through gdb and writes symbol files; debug/in_gdb.c is the other side of the callbacks here.
"""
import ctypes
import tempfile
from pathlib import Path
from typing import Optional

import gdb  # type: ignore[import]

ADDRESS = ctypes.c_uint64
READ = ctypes.CFUNCTYPE(ctypes.c_bool, ADDRESS, ctypes.c_void_p, ctypes.c_size_t)
FILE_AT = ctypes.CFUNCTYPE(ctypes.c_void_p, ADDRESS)
WANTS = ctypes.CFUNCTYPE(ctypes.c_bool, ADDRESS, ctypes.c_bool)
ADD_FILE = ctypes.CFUNCTYPE(None, ADDRESS, ctypes.c_bool, ctypes.c_void_p, ctypes.c_size_t)
LIBRARY = "libthaw-debug.so.1"
SHARED = 0  # stands for the modules that share one symbol file


class Callbacks(ctypes.Structure):
    _fields_ = [("read", READ), ("file_at", FILE_AT), ("wants", WANTS), ("add_file", ADD_FILE)]


def address_of(symbol: str) -> Optional[int]:
    """Works in any language, and with a runtime that is stripped."""
    try:
        return int(gdb.execute(f"with language c -- output/x (unsigned long)&{symbol}", to_string=True), 16)
    except gdb.error:
        return None


def remove_symbols(path: Optional[Path]) -> None:
    if path and any(objfile.filename == str(path) for objfile in gdb.objfiles()):
        gdb.execute(f'with confirm off -- remove-symbol-file "{path}"', to_string=True)


class Symbols:
    """The symbol files that gdb has been given for one process."""

    def __init__(self, library: Path) -> None:
        self.library = library
        self.folder: Optional[tempfile.TemporaryDirectory[str]] = None
        self.files: dict[int, Path] = {}
        self.parcels: dict[int, list[Path]] = {}
        self.seen: set[int] = set()
        self.settled: set[int] = set()
        self.stale: set[int] = set()
        self.file_count = 0
        self.pid = 0
        self.path = ctypes.create_string_buffer(1)
        self.watch: Optional[gdb.Breakpoint] = None

    def read(self, address: int, to: int, size: int) -> bool:
        try:
            ctypes.memmove(to, bytes(gdb.selected_inferior().read_memory(address, size)) if size else b"", size)
        except (gdb.error, OverflowError, ValueError):
            return False
        return True

    def file_at(self, address: int) -> int:
        path = gdb.solib_name(address) or gdb.current_progspace().filename or ""
        self.path = ctypes.create_string_buffer(path.encode(errors="surrogateescape"))
        return ctypes.addressof(self.path)

    def wants(self, module: int, is_settled: bool) -> bool:
        """A module is described when gdb comes, and once more when all its bodies have been brought in."""
        is_wanted = module not in self.settled and (is_settled or not self.pid or module in self.stale)
        if is_wanted:
            self.seen.add(module)
            self.remove_parcels(module)
        if is_settled:
            self.settled.add(module)
        return is_wanted

    def add_file(self, module: int, is_parcel: bool, contents: int, size: int) -> None:
        self.folder = self.folder or tempfile.TemporaryDirectory(prefix="thaw-gdb-")
        self.file_count += 1
        path = Path(self.folder.name, f"{self.file_count}.symbols")
        path.write_bytes(ctypes.string_at(contents, size))
        if is_parcel:
            self.parcels.setdefault(module, []).append(path)
        else:
            self.remove_file(module)
            self.files[module] = path
        gdb.execute(f'with confirm off -- add-symbol-file "{path}"', to_string=True)

    def remove_file(self, module: int) -> None:
        remove_symbols(self.files.pop(module, None))

    def remove_parcels(self, module: int) -> None:
        for path in self.parcels.pop(module, []):
            remove_symbols(path)

    def refresh(self) -> None:
        runtime = address_of("__thaw_debug_runtime")
        inferior = gdb.selected_inferior()
        if not runtime or not inferior.pid:
            return
        try:
            snapshot = ctypes.CDLL(str(self.library)).thaw_debug_snapshot
        except OSError as error:
            gdb.write(f"thaw: moved code will have no names: {error}\n", gdb.STDERR)
            return
        snapshot.restype = ctypes.c_bool
        callbacks = Callbacks(READ(self.read), FILE_AT(self.file_at), WANTS(self.wants), ADD_FILE(self.add_file))
        if not snapshot(ctypes.byref(callbacks), ADDRESS(runtime)):
            gdb.write(f"thaw: the process has another version of Thaw than {self.library}; use its own script\n",
                      gdb.STDERR)
        self.pid = inferior.pid

    def forget(self, module: int) -> None:
        """Takes gdb's breakpoints out of a module before other code comes in its place."""
        was_shared = module in self.seen and module not in self.files
        self.remove_file(module)
        self.remove_parcels(module)
        self.seen.discard(module)
        self.settled.discard(module)
        if was_shared:
            self.remove_file(SHARED)
            self.stale = self.seen - self.files.keys()
            self.refresh()
            self.stale = set()

    def arrive(self) -> None:
        """Looks at a process, unless that is done, or gdb started it."""
        inferior = gdb.selected_inferior()
        is_core = bool(inferior.connection) and inferior.connection.type == "core"
        if inferior.pid != self.pid:
            self.leave()
        if self.pid or not (is_core or inferior.was_attached):
            return
        self.refresh()
        if self.pid and not is_core:
            self.watch = ChangedModules(self)

    def leave(self, _event: object = None) -> None:
        for module in [*self.files, *self.parcels]:
            self.remove_file(module)
            self.remove_parcels(module)
        if self.watch and self.watch.is_valid():
            self.watch.delete()
        self.seen.clear()
        self.settled.clear()
        self.pid, self.watch = 0, None


class ChangedModules(gdb.Breakpoint):
    """The runtime comes here when it has brought in all the bodies of a module, and before it frees one."""

    def __init__(self, symbols: Symbols) -> None:
        super().__init__(f"*{address_of('__thaw_modules_changed')}", internal=True)
        self.symbols = symbols

    def stop(self) -> bool:
        leaving = int(gdb.selected_frame().read_register("rdi"))
        if leaving:
            self.symbols.forget(leaving)
        else:
            self.symbols.refresh()
        return False


def find_library() -> Path:
    """An installed script lies in gdb's own folder, and is loaded for the runtime that the library lies beside."""
    runtime = gdb.current_objfile()
    return Path(runtime.filename if runtime else __file__).resolve().with_name(LIBRARY)


# gdb runs the script again for each process, and a user may source it as well.
if not hasattr(gdb, "thaw_symbols"):
    gdb.thaw_symbols = Symbols(find_library())
    gdb.events.new_objfile.connect(
        lambda event: gdb.thaw_symbols.arrive() if "libthaw-rt" in (event.new_objfile.filename or "") else None)
    gdb.events.exited.connect(gdb.thaw_symbols.leave)
gdb.thaw_symbols.arrive()
