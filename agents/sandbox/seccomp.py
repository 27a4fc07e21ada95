"""The system calls that sandboxed code may not make, as a program for the kernel's filter."""

import errno
import os
import platform
import struct
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from gavel.agents.sandbox.confine import NEW_LISTENER
from gavel.protocols.errors import UnavailableError

# The column in a call's numbers, and the kernel's name for the architecture.
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
# Later calls are answered as an older kernel would, so a new way out stays shut.
_FIRST_UNKNOWN = 451
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _NOTIFY, _ERRNO, _KILL = 0x7FFF0000, 0x7FC00000, 0x00050000, 0x80000000
_ALL_BITS, _CLONE_NEWUSER = 0xFFFFFFFF, 0x10000000

Numbers = tuple[int, int | None]
"""A call's number on x86-64 and on ARM64, if it has one there."""


class _Rule(NamedTuple):
    call: Numbers
    error: int | None = errno.EPERM
    """0 reports success and does nothing. None leaves the call to the process that watches."""
    argument: int | None = None
    """If set, the rule holds only when `argument & mask == value`; with `unless`, when not."""
    value: int = 0
    mask: int = _ALL_BITS
    unless: bool = False


def _refuse(error: int | None, **calls: Numbers) -> list[_Rule]:
    return [_Rule(call, error) for call in calls.values()]


def _refuse_for_others(**calls: Numbers) -> list[_Rule]:
    """These take a process id first, where 0 is the caller."""
    return [_Rule(call, argument=0, unless=True) for call in calls.values()]


_CLONE, _SOCKETPAIR, _OPEN, _OPENAT = (56, 220), (53, 199), (2, None), (257, 56)
_IOCTL, _FCNTL, _SETPRIORITY = (16, 29), (72, 25), (141, 140)
_SOCKET, _SECCOMP = (41, 198), (317, 277)
_CHMODS: dict[str, Numbers] = {"chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53)}

_ALWAYS = [
    *_refuse(errno.EPERM, ptrace=(101, 117), pidfd_getfd=(438, 438), kcmp=(312, 272)),
    *_refuse(errno.EPERM, process_vm_readv=(310, 270), process_vm_writev=(311, 271)),
    *_refuse(errno.EPERM, add_key=(248, 217), request_key=(249, 218), keyctl=(250, 219)),
    *_refuse(errno.EPERM, bpf=(321, 280), perf_event_open=(298, 241), userfaultfd=(323, 282)),
    *_refuse(errno.EPERM, unshare=(272, 97), setns=(308, 268), syslog=(103, 116)),
    _Rule(_CLONE, argument=0, mask=_CLONE_NEWUSER, value=_CLONE_NEWUSER),
    # A filter cannot see what these are asked to do, and callers fall back on older calls.
    *_refuse(errno.ENOSYS, io_uring_setup=(425, 425), clone3=(435, 435), openat2=(437, 437)),
    # Memory that no process would be charged for.
    *_refuse(errno.ENOSYS, memfd_create=(319, 279), memfd_secret=(447, 447), shmget=(29, 194)),
]

_NO_SOCKETS = _refuse(errno.EACCES, socket=_SOCKET, connect=(42, 203), bind=(49, 200))
# IPv4 is 2 and IPv6 is 10. Other sockets lead to the machine's own services, such as its desktop.
_INTERNET_ONLY = [_Rule(_SOCKET, errno.EACCES, argument=0, mask=0xFFFFFFF7, value=2, unless=True)]
# asyncio needs a pair of type 1, and Rust of type 5. A datagram socket could send to any address.
_STREAM_PAIRS_ONLY = [_Rule(_SOCKETPAIR, argument=1, mask=0xB, value=1, unless=True)]

# With no namespaces, whatever Landlock does not cover is shared with the rest of the machine.
_SHARED = [
    # A watcher of the command's own could let its calls through.
    _Rule(_SECCOMP, argument=1, mask=NEW_LISTENER, value=NEW_LISTENER),
    *_refuse(errno.EPERM, shmat=(30, 196), shmctl=(31, 195), mq_open=(240, 180)),
    *_refuse(errno.EPERM, semget=(64, 190), semop=(65, 193), semctl=(66, 191)),
    *_refuse(errno.EPERM, semtimedop=(220, 192), mq_unlink=(241, 181), msgget=(68, 186)),
    *_refuse(errno.EPERM, msgsnd=(69, 189), msgrcv=(70, 188), msgctl=(71, 187)),
    *_refuse(errno.EPERM, inotify_add_watch=(254, 27), fanotify_init=(300, 262)),
    *_refuse(errno.EPERM, ioprio_set=(251, 30), truncate=(76, 45)),
    *_refuse_for_others(prlimit64=(302, 261), sched_setaffinity=(203, 122)),
    *_refuse_for_others(sched_setparam=(142, 118), sched_setscheduler=(144, 119)),
    *_refuse_for_others(sched_setattr=(314, 274)),
    _Rule(_SETPRIORITY, argument=0, unless=True),
    _Rule(_SETPRIORITY, argument=1, unless=True),
    # Before Linux 6.2, Landlock lets a file be emptied by opening it for reading.
    _Rule(_OPEN, argument=1, mask=os.O_TRUNC | os.O_ACCMODE, value=os.O_TRUNC),
    _Rule(_OPENAT, argument=2, mask=os.O_TRUNC | os.O_ACCMODE, value=os.O_TRUNC),
    # Only the requests for terminals and pipes; the others can change a file that is only read.
    _Rule(_IOCTL, errno.ENOTTY, argument=1, mask=0xFF00, value=0x5400, unless=True),
    *_refuse(errno.ENOTSUP, setxattr=(188, 5), lsetxattr=(189, 6), fsetxattr=(190, 7)),
    *_refuse(errno.ENOTSUP, removexattr=(197, 14), lremovexattr=(198, 15), fremovexattr=(199, 16)),
    # Landlock cannot confine these, and refusing them would break every copy of a file.
    *_refuse(0, chown=(92, None), fchown=(93, 55), lchown=(94, None), fchownat=(260, 54)),
    *_refuse(0, utime=(132, None), utimes=(235, None), futimesat=(261, None), utimensat=(280, 88)),
    # All stay in one process group, which one signal ends.
    *_refuse(0, setsid=(112, 157), setpgid=(109, 154)),
]

_SIGNALS = [
    *_refuse(errno.EPERM, kill=(62, 129), tkill=(200, 130), tgkill=(234, 131)),
    *_refuse(errno.EPERM, rt_sigqueueinfo=(129, 138), rt_tgsigqueueinfo=(297, 240)),
    *_refuse(errno.EPERM, pidfd_send_signal=(424, 424)),
    # F_SETOWN and F_SETOWN_EX have the kernel send the signal.
    *(_Rule(_FCNTL, argument=1, value=command) for command in (8, 15)),
]


@cache
def for_namespaces(has_network: bool) -> bytes:
    return _compile(_ALWAYS + (_INTERNET_ONLY + _STREAM_PAIRS_ONLY if has_network else []))


@cache
def for_landlock(signals_are_scoped: bool, has_network: bool) -> tuple[bytes, bytes]:
    """The filter that leaves changes of mode to a watcher, and one that ignores them."""
    rules = _ALWAYS + _SHARED + _STREAM_PAIRS_ONLY + ([] if signals_are_scoped else _SIGNALS)
    rules += _INTERNET_ONLY if has_network else _NO_SOCKETS
    return _compile(rules + _refuse(None, **_CHMODS)), _compile(rules + _refuse(0, **_CHMODS))


def _op(code: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, operand)


def _compile(rules: Iterable[_Rule]) -> bytes:
    if platform.machine() not in _MACHINES:
        raise UnavailableError(f"Gavel has no system call filter for {platform.machine()}")
    column, architecture = _MACHINES[platform.machine()]
    program = [_op(_LOAD, 4), _op(_IF_EQUAL, architecture, 1), _op(_RETURN, _KILL)]
    program += [_op(_LOAD, 0), _op(_IF_AT_LEAST, _FIRST_UNKNOWN, 0, 1)]
    program += [_op(_RETURN, _ERRNO | errno.ENOSYS)]
    for rule in rules:
        if (number := rule.call[column]) is None:
            continue
        body = [_op(_RETURN, _NOTIFY if rule.error is None else _ERRNO | rule.error)]
        if rule.argument is not None:
            test = _op(_IF_EQUAL, rule.value, int(rule.unless), int(not rule.unless))
            body = [_op(_LOAD, 16 + 8 * rule.argument), _op(_AND, rule.mask), test, *body]
        program += [_op(_LOAD, 0), _op(_IF_EQUAL, number, 0, len(body)), *body]
    return b"".join([*program, _op(_RETURN, _ALLOW)])
