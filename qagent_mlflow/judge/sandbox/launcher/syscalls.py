"""Which system calls a program may make. Any call that is not listed fails with EPERM."""

import errno
import fcntl
import os
import resource
import termios
from types import ModuleType

from . import OWN_PID

_ALLOWED = {
    "memory": "brk mmap munmap mremap mprotect madvise msync membarrier",
    "descriptors": "read readv pread64 write writev pwrite64 lseek ftruncate fsync fdatasync close "
    "close_range dup dup2 dup3 pipe pipe2",
    "looking at files": "stat lstat fstat newfstatat statx access faccessat faccessat2 readlink readlinkat "
    "getdents getdents64 getcwd chdir fchdir",
    "waiting": "futex poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait nanosleep "
    "clock_nanosleep pause sched_yield restart_syscall",
    "time": "clock_gettime clock_getres gettimeofday time times getrusage alarm setitimer getitimer",
    "signal handling": "rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend "
    "rt_sigtimedwait sigaltstack",
    "identity": "getpid getppid gettid getuid geteuid getgid getegid getrlimit uname sysinfo getcpu "
    "sched_getaffinity getrandom",
    # What execve starts replaces the program, under the same rules and limits.
    "start and end": "execve arch_prctl set_tid_address set_robust_list rseq exit exit_group",
}
_FORKING = "fork vfork clone wait4 waitid umask"
_FCNTLS = (fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC, fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_SETFL)
_IOCTLS = (termios.TCGETS, termios.TIOCGWINSZ, termios.FIOCLEX, termios.FIONCLEX, termios.FIONREAD)
_CLONE_THREAD = 0x10000


def compile_filters(seccomp: ModuleType) -> list[str]:
    """Return BPF code in hex for programs, then for compilers, with OWN_PID standing for the process's pid.

    `seccomp` is libseccomp's own binding or pyseccomp, which have the same interface.
    """
    return [_compile(seccomp, may_fork).hex() for may_fork in (False, True)]


def _compile(seccomp: ModuleType, may_fork: bool) -> bytes:
    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))

    def add(action: int, name: str, *conditions: object) -> None:
        # Negative for a call that this architecture, or an old libseccomp, does not have.
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) >= 0:
            rules.add_rule(action, name, *conditions)

    def equal(argument: int, value: int) -> object:
        return seccomp.Arg(argument, seccomp.EQ, value)

    def masked(argument: int, mask: int, value: int) -> object:
        return seccomp.Arg(argument, seccomp.MASKED_EQ, mask, value)

    for name in " ".join(_ALLOWED.values()).split():
        add(seccomp.ALLOW, name)

    if may_fork:
        for name in _FORKING.split():
            add(seccomp.ALLOW, name)
    else:
        add(seccomp.ALLOW, "clone", masked(0, _CLONE_THREAD, _CLONE_THREAD))
    # A filter cannot see clone3's flags. ENOSYS makes libc fall back to clone.
    add(seccomp.ERRNO(errno.ENOSYS), "clone3")

    for name in ("kill", "tgkill"):
        add(seccomp.ALLOW, name, equal(0, OWN_PID))
    add(seccomp.ALLOW, "prlimit64", equal(0, 0), equal(2, 0))
    add(seccomp.ALLOW, "prlimit64", equal(0, 0), equal(1, resource.RLIMIT_STACK))
    add(seccomp.ALLOW, "setrlimit", equal(0, resource.RLIMIT_STACK))

    for operation in _FCNTLS:
        add(seccomp.ALLOW, "fcntl", equal(1, operation))
    for operation in _IOCTLS:
        add(seccomp.ALLOW, "ioctl", equal(1, operation))

    # Before Linux 6.2, Landlock lets O_TRUNC through when a file is not opened for writing.
    # An O_TMPFILE has no name, so it would escape the disk limit.
    nameless = os.O_TMPFILE & ~os.O_DIRECTORY
    for name, flags in (("open", 1), ("openat", 2)):
        add(seccomp.ALLOW, name, masked(flags, nameless | os.O_TRUNC, 0))
        for mode in (os.O_WRONLY, os.O_RDWR):
            add(seccomp.ALLOW, name, masked(flags, nameless | os.O_ACCMODE, mode))

    # The code is a few kilobytes, so the pipe holds it all.
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as code:
        with os.fdopen(writing, "wb") as sink:
            rules.export_bpf(sink)
        return code.read()
