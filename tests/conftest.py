import compileall
import importlib
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from sklearn.datasets import load_iris
from threadpoolctl import ThreadpoolController

import deprecations
import tuner_core
import tuner_plugins
from clusters import Cluster
from models import HERE, TWO_JOBS
from optional import is_installed
from tuner_core.basics import own_code

settings.register_profile("quick", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("quick")

# These files build their cases from the types of two optional libraries.
NEED_ARROW = ["fingerprints/test_fingerprints.py", "prepare/splitting/test_time.py"]
collect_ignore = [] if is_installed("pyarrow") and is_installed("polars") else NEED_ARROW


_begun = set()


def pytest_addoption(parser):
    parser.addoption("--strict-deprecations", action="store_true", help="make deprecation warnings errors")


def pytest_configure(config):
    os.environ["MPLBACKEND"] = "Agg"  # before any test file imports pyplot
    # A booster's threads would spin while another test has the cores. The processes of `pytest -n` inherit this.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    if config.getoption("--strict-deprecations"):
        deprecations.forbid(config)
    # Hundreds of processes import the package, perhaps without leave to keep its bytecode.
    if "PYTEST_XDIST_WORKER" not in os.environ:
        for package in (tuner_core, tuner_plugins):
            compileall.compile_dir(Path(package.__file__).parent, quiet=2)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Run all tests that use the shared cluster in one process, so that only that starts it."""
    for item in items:
        is_on_dask = "dask" in map(str, getattr(getattr(item, "callspec", None), "params", {}).values())
        if is_on_dask or "cluster" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("cluster"))


@pytest.fixture(autouse=True)
def _clean_environment(monkeypatch):
    # Many tests watch their fits from within this process. Those that are about workers ask for them.
    monkeypatch.setenv("TUNER_CONFIG", str(HERE / "data" / "serial.toml"))


@pytest.fixture(autouse=True)
def _deprecations_stay_errors(request):
    """Keep a mark that ignores all warnings from hiding deprecations, since marks outrank the configuration."""
    ignores_all = any("ignore" in mark.args for mark in request.node.iter_markers("filterwarnings"))
    if ignores_all and request.config.getoption("--strict-deprecations"):
        deprecations.put_filters_first()


@pytest.fixture
def default_backend(_clean_environment, monkeypatch):
    monkeypatch.delenv("TUNER_CONFIG")


@pytest.fixture(scope="module", autouse=True)
def _other_test_files_are_libraries(request):
    """Spare each search from sending the files that pytest has collected, but not yet begun."""
    own_code._libraries.update({name: one for name, one in sys.modules.items() if name.startswith("test_")})
    # A worker that has imported an earlier file would be replaced if that were missing.
    _begun.add(request.module.__name__)
    for name in _begun:
        del own_code._libraries[name]


@pytest.fixture(scope="module", autouse=True)
def _one_thread(request):
    """Keep threads from spinning while another test has the cores, unless the tests are about thread limits."""
    is_about_threads = request.path.name in ("test_backends.py", "test_process.py")
    with ThreadpoolController().limit(limits=None if is_about_threads else 1):
        yield


@pytest.fixture
def iris():
    return load_iris(return_X_y=True)


@pytest.fixture
def log(tmp_path):
    return str(tmp_path / "fits.log")


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Write the user's files, and import the first."""

    def write(files):
        files = {"own_main.py": files} if isinstance(files, str) else files
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        importlib.invalidate_caches()
        return importlib.import_module(next(iter(files)).removesuffix(".py").replace("/", "."))

    monkeypatch.syspath_prepend(tmp_path)
    yield write
    for name in [name for name in sys.modules if name.startswith("own_")]:
        del sys.modules[name]


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """A shared cluster: one worker under a nanny, and one with two threads and a GPU, or so it says."""
    with Cluster(tmp_path_factory.mktemp("cluster"), 0) as cluster:
        cluster.add_worker("--nthreads", "1")
        cluster.add_worker("--no-nanny", "--nthreads", "2", "--resources", "GPU=1")
        cluster.backend["idle_timeout"] = 600
        cluster.addresses(2)
        yield cluster


@pytest.fixture(params=["serial", "joblib", "dask"])
def backend(request):
    if request.param == "dask":
        return request.getfixturevalue("cluster").backend
    return TWO_JOBS if request.param == "joblib" else request.param


@pytest.fixture(params=["joblib", "dask"])
def processes(request):
    return request.getfixturevalue("cluster").backend if request.param == "dask" else TWO_JOBS
