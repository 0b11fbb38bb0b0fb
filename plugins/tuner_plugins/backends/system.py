"""All that differs between POSIX systems and Windows."""

import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing import reduction
from multiprocessing.process import BaseProcess
from typing import Any, NoReturn

if sys.platform == "win32":
    import msvcrt

    _GENERIC_READ = 0x80000000

    # There are no signals, and whoever ends a process picks its exit code: 1 from Task Manager and taskkill, -1 from
    # PowerShell, and the signal's number from Python. A crash leaves 3, or an exception's code, such as 0xC0000005.
    ENDINGS_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", *(f"exit code {code}" for code in (1, 9, 15, 2**32 - 1)))

    def send_file(connection: Any, descriptor: int, pid: int) -> None:
        """Hand an open file to another process."""
        connection.send(reduction.DupHandle(msvcrt.get_osfhandle(descriptor), _GENERIC_READ, pid))

    def receive_file(connection: Any) -> int:
        """Return the descriptor of a file that `send_file` has handed over."""
        return msvcrt.open_osfhandle(connection.recv().detach(), os.O_RDONLY)

    def _lead_a_group(lifeline: Any) -> None:
        pass

    def _kill_group(pid: int) -> None:
        pass

    def _kill(process: BaseProcess) -> None:
        process.terminate()

else:
    import fcntl

    ENDINGS_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGHUP")

    def send_file(connection: Any, descriptor: int, pid: int) -> None:
        """Hand an open file to another process."""
        reduction.send_handle(connection, descriptor, pid)
        os.set_blocking(connection.fileno(), True)  # which that undoes under `socket.setdefaulttimeout`

    def receive_file(connection: Any) -> int:
        """Return the descriptor of a file that `send_file` has handed over."""
        descriptor: int = reduction.recv_handle(connection)
        os.set_blocking(connection.fileno(), True)
        return descriptor

    def _lead_a_group(lifeline: Any) -> None:
        os.setsid()
        # On Linux the kernel then sends a fatal SIGIO when the lifeline ends, even while a fit holds the GIL.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def _kill_group(pid: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)

    def _kill(process: BaseProcess) -> None:
        if process.pid and process.is_alive():
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)


def kill(process: BaseProcess) -> None:
    """Kill a fitting process, and where there are process groups, any that its fits have started."""
    if process.pid:
        _kill(process)
        _kill_group(process.pid)


def die_with_parent(lifeline: Any) -> None:
    """End this process when the other end of a pipe closes, as it does however the parent ends."""
    _lead_a_group(lifeline)

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        die()

    threading.Thread(target=watch, daemon=True).start()


def die() -> NoReturn:
    """End this process at once, whatever threads and processes its fits have left running."""
    _kill_group(os.getpid())
    os._exit(0)
