"""Conformance suites for plug-ins. Subclass one in a pytest file, and supply its fixtures.

class TestSQLite(OutputSuite):
    @pytest.fixture
    def make_output(self, tmp_path):
        return lambda: hr.SQLite(tmp_path / "out.db")
"""

import pytest

pytest.register_assert_rewrite("headrace.testing.outputs", "headrace.testing.sources")

from headrace.testing.outputs import OutputSuite  # noqa: E402
from headrace.testing.sources import SourceSuite  # noqa: E402

__all__ = ["OutputSuite", "SourceSuite"]
