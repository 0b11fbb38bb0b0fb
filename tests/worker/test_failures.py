"""What an error says of its cause."""

import pytest

from tuner_core.worker.failures import is_machines_fault


@pytest.mark.parametrize(("other_class", "expected"), [(KeyError, False), (MemoryError, True)])
def test_two_errors_may_each_be_the_cause_of_the_other(other_class, expected):
    error = ValueError()
    error.__cause__ = other_class()
    error.__cause__.__cause__ = error
    assert is_machines_fault(error) is expected
