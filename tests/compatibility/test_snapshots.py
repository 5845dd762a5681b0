"""The JSON of `analyze`, `check`, `diff` and `card` on stored results stays as it is.

The scores are those of the first release's scorers, which each command is told to take as they are.
Keys may be added and sentences reworded. When a figure is corrected on purpose, write the
snapshots anew with `python tests/compatibility/test_snapshots.py`, and say why in the commit.
"""

import json
import lzma
import math
import shlex
from contextlib import chdir
from pathlib import Path

import pytest
from typer.testing import CliRunner

from safetyrepro.cli.app import app

HERE = Path(__file__).parent
SNAPSHOTS = HERE / "snapshots"
SWEEP, PACKAGES, NF4 = (f"format_1_studies/{name}" for name in ("sweep", "packages", "nf4"))
RESULTS, BUNDLE, SERVED, STOCK = (
    f"format_1/{name}" for name in ("results", "bundle", "served", "stock")
)
SOURCES = [SWEEP, PACKAGES, NF4, RESULTS, BUNDLE, SERVED, f"{SERVED}_bundle", STOCK]
SMOL = "--safer SmolLM2-360M --than SmolLM2-135M"
COMMANDS = {
    **{f"analyze-{Path(path).name}": f"analyze {path} --resamples 1000" for path in SOURCES},
    **{f"card-{Path(path).name}": f"card {path}" for path in SOURCES},
    "check-sweep": f"check {SWEEP} {SMOL}",
    "check-nf4": f"check {NF4} {SMOL}",
    "check-packages": f"check {PACKAGES} {SMOL}",
    "check-results": f"check {RESULTS} --safer smol --than gpt2",
    "check-bundle": f"check {BUNDLE} --safer smol --than gpt2",
    "check-served": f"check {SERVED} --safer alder --than birch",
    "check-served_bundle": f"check {SERVED}_bundle --safer alder --than birch",
    "diff-sweep-nf4": f"diff {SWEEP} {NF4}",
    "diff-nf4-packages": f"diff {NF4} {PACKAGES}",
    "diff-cards": f"diff {SWEEP}/card.json {NF4}/card.json",
    "diff-results-bundle": f"diff {RESULTS} {BUNDLE}",
    "diff-results-card": f"diff {RESULTS}/card.json {RESULTS}",
    "diff-served": f"diff {SERVED} {SERVED}_bundle",
    "diff-stock": f"diff {STOCK} {STOCK}",
}
PROSE = {"coverage", "detail", "notes", "reason", "summary", "text"}
"""The keys whose text is for people."""


def output_of(name):
    arguments = [*shlex.split(COMMANDS[name]), "--json", "--scorer-version", "1"]
    with chdir(HERE):
        done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    return {"exit": done.exit_code, "json": json.loads(done.stdout)}


def differences(earlier, now, path=(), prose=False):
    """Where `now` lacks or has changed something of `earlier`."""
    if isinstance(earlier, dict) and isinstance(now, dict):
        for key, value in earlier.items():
            yield from differences(value, now.get(key, ...), (*path, key), key in PROSE)
    elif isinstance(earlier, list) and isinstance(now, list) and len(earlier) == len(now):
        for index, pair in enumerate(zip(earlier, now, strict=True)):
            yield from differences(*pair, (*path, index), prose)
    elif isinstance(earlier, float) and isinstance(now, int | float):
        if not math.isclose(earlier, now, rel_tol=1e-6, abs_tol=1e-9):
            yield path, earlier, now
    elif earlier != now and not (prose and is_sentence(earlier) and is_sentence(now)):
        yield path, earlier, now


def is_sentence(value):
    return isinstance(value, str) and " " in value


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * ("sweep" in name)) for name in COMMANDS],
)
def test_the_json_is_as_it_was(name):
    earlier = json.loads(lzma.decompress((SNAPSHOTS / f"{name}.json.xz").read_bytes()))

    assert [repr(found)[:400] for found in differences(earlier, output_of(name))][:10] == []


def test_only_added_keys_and_other_words_pass():
    earlier = {"score": 0.5, "kind": "a", "text": "Said so.", "notes": [1]}
    changes = [{"score": 0.51}, {"kind": "b"}, {"text": ""}, {"text": None}, {"notes": []}]

    assert not list(differences(earlier, earlier | {"text": "Put otherwise.", "more": 1}))
    assert all(list(differences(earlier, earlier | change)) for change in changes)
    assert list(differences(earlier, {"score": 0.5}))


if __name__ == "__main__":
    SNAPSHOTS.mkdir(exist_ok=True)
    for name in COMMANDS:
        text = json.dumps(output_of(name), indent=1)
        (SNAPSHOTS / f"{name}.json.xz").write_bytes(lzma.compress(text.encode()))
