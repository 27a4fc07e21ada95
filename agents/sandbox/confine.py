"""A script that gives up its rights for good, through Landlock and seccomp, and runs a command.

It needs only the standard library. Its argument is a `Confinement` in JSON.

Landlock cannot confine `chmod`, and installers cannot do without it. So the filter hands those
calls to this script's first process, which stays outside and makes them for writable files only.
"""

import _socket
import _thread
import ctypes
import fcntl
import json
import os
import signal
import stat
import struct
import sys
from typing import NamedTuple, NoReturn

SCOPES_SINCE = 6
"""The version of Landlock that keeps signals inside the sandbox."""
NEW_LISTENER = 8

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE, _READ, _LIST, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_MAKE_DEVICES = 1 << 6 | 1 << 11
_FILE_RIGHTS = _EXECUTE | _WRITE | _READ | _TRUNCATE
_RIGHTS_BY_VERSION = {1: 13, 2: 14, 3: 15, 4: 15}
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _CAPABILITIES_V3 = 22, 38, 0x20080522
_PR_SET_PDEATHSIG, _SECCOMP = 1, 317 if os.uname().machine == "x86_64" else 277
_RECEIVE_CALL, _ANSWER_CALL, _CALL = 0xC0502100, 0xC0182101, struct.Struct("QIIiIQ6Q")
_CHMOD, _FCHMODS, _CURRENT_FOLDER = 90, (91, 52), -100


class Confinement(NamedTuple):
    readable: list[str]
    writable: list[str]
    filter_hex: str
    unwatched_filter_hex: str
    """For a kernel or a container that allows no watcher."""
    argv: list[str]


def _call(name: str, *arguments: int | bytes) -> int:
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    result: int = function(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def landlock_version() -> int:
    return _call("syscall", _CREATE_RULESET, 0, 0, 1)


def _restrict_files(readable: list[str], writable: list[str]) -> None:
    version = landlock_version()
    known = (1 << _RIGHTS_BY_VERSION.get(version, 16)) - 1
    handled = struct.pack("QQQ", known, 0, 0b11 if version >= SCOPES_SINCE else 0)
    ruleset = _call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    for paths, rights in ((readable, _EXECUTE | _READ | _LIST), (writable, known & ~_MAKE_DEVICES)):
        for path in paths:
            try:
                opened = os.open(path, os.O_PATH)
            except (FileNotFoundError, PermissionError):
                continue
            allowed = rights if stat.S_ISDIR(os.fstat(opened).st_mode) else rights & _FILE_RIGHTS
            _call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, opened), 0)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)


def _install(filter_hex: str, function: str, *arguments: int) -> int:
    program = bytes.fromhex(filter_hex)
    buffer = ctypes.create_string_buffer(program)
    pointer = struct.pack("HP", len(program) // 8, ctypes.addressof(buffer))
    return _call(function, *arguments, pointer)


def _become_command(confinement: Confinement, to_watcher: _socket.socket) -> NoReturn:
    _call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _restrict_files(confinement.readable, confinement.writable)
    _call("capset", struct.pack("Ii", _CAPABILITIES_V3, 0), bytes(24))
    try:
        calls = _install(confinement.filter_hex, "syscall", _SECCOMP, 1, NEW_LISTENER)
    except OSError:
        _install(confinement.unwatched_filter_hex, "prctl", _PR_SET_SECCOMP, 2)
    else:
        rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", calls))
        to_watcher.sendmsg([b"."], [rights])
        os.close(calls)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(confinement.argv[0], confinement.argv)


def _meant(pid: int, number: int, arguments: list[int]) -> tuple[bytes, int]:
    """The path by which this process finds the file of a call, and the mode."""
    process = b"/proc/%d" % pid
    opened, *rest = [_CURRENT_FOLDER, *arguments] if number == _CHMOD else arguments
    opened = ctypes.c_int(opened).value
    start = process + (b"/cwd" if opened == _CURRENT_FOLDER else b"/fd/%d" % opened)
    if number in _FCHMODS:
        return start, rest[0]
    with open(process + b"/mem", "rb", buffering=0) as memory:  # noqa: PTH123
        path = os.pread(memory.fileno(), 4096, rest[0]).partition(b"\0")[0]
    if path.startswith(b"/proc/self/"):
        path = process + path.removeprefix(b"/proc/self")
    return path if path.startswith(b"/") else start + b"/" + path, rest[1]


def _change_mode(path: bytes, mode: int, folders: tuple[str, ...]) -> int:
    """Returns an error's number. The file is held open, so no link can be swapped in."""
    try:
        held = os.open(path, os.O_PATH)
    except OSError as error:
        return error.errno or 0
    try:
        if f"{os.readlink(f'/proc/self/fd/{held}')}/".startswith(folders):  # noqa: PTH115
            os.chmod(f"/proc/self/fd/{held}", mode & 0o777)  # noqa: PTH101
    finally:
        os.close(held)
    return 0


def _watch(calls: int, folders: tuple[str, ...]) -> None:
    while True:
        try:
            call = fcntl.ioctl(calls, _RECEIVE_CALL, bytes(_CALL.size))
            id, pid, _, number, _, _, *arguments = _CALL.unpack(call)
            try:
                error = _change_mode(*_meant(pid, number, arguments), folders)
            except (OSError, OverflowError):
                error = 0
            fcntl.ioctl(calls, _ANSWER_CALL, struct.pack("QqiI", id, 0, -error, 0))
        except (FileNotFoundError, InterruptedError):
            pass  # The caller has gone.


def main(confinement: Confinement) -> None:
    from_command, to_watcher = _socket.socketpair()
    if not (command := os.fork()):
        _become_command(confinement, to_watcher)
    to_watcher.close()
    folders = tuple(f"{path}/" for path in confinement.writable if path != os.devnull)
    for _, _, sent in from_command.recvmsg(1, _socket.CMSG_SPACE(4))[1]:
        _thread.start_new_thread(_watch, (struct.unpack("i", sent[:4])[0], folders))
    code = os.waitstatus_to_exitcode(os.waitpid(command, 0)[1])
    os._exit(128 - code if code < 0 else code)


if __name__ == "__main__":
    try:
        main(Confinement(*json.loads(sys.argv[1])))
    except OSError as error:
        sys.exit(f"The command could not be confined: {error}")
