"""All that differs between POSIX systems and Windows."""

import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing import reduction
from typing import Any, NoReturn

if sys.platform == "win32":
    import msvcrt

    def _handle_of(descriptor: int) -> int:
        return msvcrt.get_osfhandle(descriptor)

    def _descriptor_of(handle: int) -> int:
        return msvcrt.open_osfhandle(handle, os.O_RDONLY)

    def _restore(connection: Any) -> None:
        pass

    def _lead_a_group(lifeline: Any) -> None:
        pass

    def kill_group(pid: int) -> None:
        """Do nothing, as there are no process groups. loky kills the processes that it can find."""

else:
    import fcntl

    _handle_of = _descriptor_of = int

    def _restore(connection: Any) -> None:
        os.set_blocking(connection.fileno(), True)  # passing a file undoes this, under `socket.setdefaulttimeout`

    def _lead_a_group(lifeline: Any) -> None:
        os.setsid()
        # On Linux the kernel then sends a fatal SIGIO when the lifeline ends, even while a fit holds the GIL.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def kill_group(pid: int) -> None:
        """Kill a fitting process, and any that its fits have started."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def send_file(connection: Any, descriptor: int, pid: int) -> None:
    """Hand an open file to another process."""
    reduction.send_handle(connection, _handle_of(descriptor), pid)
    _restore(connection)


def receive_file(connection: Any) -> int:
    """Return the descriptor of a file that `send_file` has handed over."""
    handle = reduction.recv_handle(connection)
    _restore(connection)
    return _descriptor_of(handle)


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
    kill_group(os.getpid())
    os._exit(0)
