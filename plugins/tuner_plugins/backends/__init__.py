"""Backends: where fits run.

`serial.py` fits in the driver. The others fit in child processes, each of which can be killed alone:

- `child.py` runs in such a process, and `process.py` starts it and talks to it. It reads the job from a `JobFile`.
- A `Slot` holds one process, replaces it when it dies, and names the cell to blame. `idle.py` keeps unused slots.
- `local_pool.py` runs slots on this machine. `remote.py` runs them within the workers of `dask.py` or `joblib_pool.py`.
"""
