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

    # A process that ends by one of these was killed by someone else, and didn't crash. Windows has no signals, and
    # whoever ends a process picks its exit code: 1 from Task Manager and taskkill, -1 from PowerShell, and the signal's
    # number from Python. The code is unsigned, so -1 reads as 4294967295. A crash leaves 3, or an exception's code,
    # such as 0xC0000005.
    ENDINGS_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "exit code 1", "exit code 9", "exit code 15", "exit code 4294967295")

    def send_file(connection: Any, descriptor: int, pid: int) -> None:
        """Hand an open file to another process."""
        handle = msvcrt.get_osfhandle(descriptor)
        connection.send(reduction.DupHandle(handle, _GENERIC_READ, pid))

    def receive_file(connection: Any) -> int:
        """Return the descriptor of a file that `send_file` has handed over."""
        handle = connection.recv().detach()
        return msvcrt.open_osfhandle(handle, os.O_RDONLY)

    def _start_process_group() -> None:
        pass

    def _signal_group_on_close(parent_pipe: Any) -> None:
        pass

    def _kill_group(pid: int) -> None:
        pass

    def _kill(process: BaseProcess) -> None:
        process.terminate()

else:
    import fcntl

    # A process that ends by one of these was killed by someone else, and didn't crash.
    ENDINGS_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGHUP")

    def send_file(connection: Any, descriptor: int, pid: int) -> None:
        """Hand an open file to another process."""
        reduction.send_handle(connection, descriptor, pid)
        # Under `socket.setdefaulttimeout`, passing a handle leaves the connection non-blocking, at either end.
        os.set_blocking(connection.fileno(), True)

    def receive_file(connection: Any) -> int:
        """Return the descriptor of a file that `send_file` has handed over."""
        descriptor: int = reduction.recv_handle(connection)
        os.set_blocking(connection.fileno(), True)
        return descriptor

    def _start_process_group() -> None:
        """Start a group that includes any processes that fits start, so that all can be killed together."""
        os.setsid()

    def _signal_group_on_close(parent_pipe: Any) -> None:
        """Have Linux send this process's group a fatal SIGIO when the pipe closes, even while a fit holds the GIL."""
        fcntl.fcntl(parent_pipe, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(parent_pipe, fcntl.F_SETFL, os.O_ASYNC)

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


def die_with_parent(parent_pipe: Any) -> None:
    """End this process when the parent's end of a pipe closes, which happens however the parent ends.

    Where there are process groups, this starts a new one, so that the processes that fits start are ended too.
    """
    _start_process_group()
    _signal_group_on_close(parent_pipe)

    def watch() -> None:
        with suppress(EOFError, OSError):
            parent_pipe.recv_bytes()
        die()

    threading.Thread(target=watch, daemon=True).start()


def die() -> NoReturn:
    """End this process at once, whatever threads and processes its fits have left running."""
    _kill_group(os.getpid())
    os._exit(0)
