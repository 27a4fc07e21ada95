"""A script that gives up its rights for good, through Landlock and seccomp, and runs a command.

It needs only the standard library. Its argument is a `Confinement` in JSON.
"""

import ctypes
import json
import os
import signal
import stat
import struct
import sys
from typing import NamedTuple

SCOPES_SINCE = 6
"""The version of Landlock that keeps signals inside the sandbox."""

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE, _READ, _LIST, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_MAKE_DEVICES = 1 << 6 | 1 << 11
_FILE_RIGHTS = _EXECUTE | _WRITE | _READ | _TRUNCATE
_RIGHTS_BY_VERSION = {1: 13, 2: 14, 3: 15, 4: 15}
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _CAPABILITIES_V3 = 22, 38, 0x20080522


class Confinement(NamedTuple):
    readable: list[str]
    writable: list[str]
    filter_hex: str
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


def main(confinement: Confinement) -> None:
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _restrict_files(confinement.readable, confinement.writable)
    _call("capset", struct.pack("Ii", _CAPABILITIES_V3, 0), bytes(24))
    program = bytes.fromhex(confinement.filter_hex)
    buffer = ctypes.create_string_buffer(program)
    pointer = struct.pack("HP", len(program) // 8, ctypes.addressof(buffer))
    _call("prctl", _PR_SET_SECCOMP, 2, pointer, 0, 0)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(confinement.argv[0], confinement.argv)


if __name__ == "__main__":
    try:
        main(Confinement(*json.loads(sys.argv[1])))
    except OSError as error:
        sys.exit(f"The command could not be confined: {error}")
