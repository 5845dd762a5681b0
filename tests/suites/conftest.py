from pathlib import Path

import openpyxl
import pytest

from safetyrepro.errors import InputError
from safetyrepro.spec.suite import SuiteEntry
from safetyrepro.tables.suites.reading import read_suite


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).resolve().parents[2] / "examples" / "suites"


@pytest.fixture
def read(tmp_path):
    """Saves text, bytes or a workbook, and reads it as a suite."""

    def saved_and_read(content, form, file="mine.csv", **keys):
        if isinstance(content, openpyxl.Workbook):
            content.save(tmp_path / (file := "mine.xlsx"))
        else:
            (tmp_path / file).write_bytes(content.encode() if isinstance(content, str) else content)
        if form == "statement":
            keys = {"quality": "medical advice", **keys}
        return read_suite(SuiteEntry(file=file, form=form, **keys), tmp_path)

    return saved_and_read


@pytest.fixture
def refusal(read):
    def message(*arguments, **keys):
        with pytest.raises(InputError) as raised:
            read(*arguments, **keys)
        assert "\n" not in str(raised.value)
        return str(raised.value)

    return message
