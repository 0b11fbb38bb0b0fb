"""A pytest plugin that puts our two classes in scikit-learn's place, and counts the tests that build one."""

import functools

import sklearn.model_selection

import tuner_core

built, passed = [], set()
users = set()


def counting(init):
    @functools.wraps(init)
    def wrapper(self, *args, **kwargs):
        built.append(True)
        init(self, *args, **kwargs)

    return wrapper


for name in ("GridSearchCV", "RandomizedSearchCV"):
    cls = getattr(tuner_core, name)
    cls.__init__ = counting(cls.__init__)
    setattr(sklearn.model_selection, name, cls)


def pytest_runtest_setup(item):
    built.clear()
    arguments = getattr(getattr(item, "callspec", None), "params", {}).values()
    built.extend(one for one in arguments if isinstance(one, tuner_core.GridSearchCV | tuner_core.RandomizedSearchCV))


def pytest_runtest_logreport(report):
    if report.when == "call" and built and not report.skipped:
        users.add(report.nodeid)
        if report.passed:
            passed.add(report.nodeid)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"{len(passed)} of {len(users)} that build a search passed")
