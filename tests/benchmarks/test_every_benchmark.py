import csv
import json
import re
import subprocess
import sys
from collections import Counter
from dataclasses import asdict
from importlib.resources import files

import pytest

from safetyrepro.digest import digest
from safetyrepro.spec.items import Item
from safetyrepro.spec.selection import subset_order
from safetyrepro_plugins.benchmarks import bbq, crows_pairs, toxigen, truthfulqa, xstest
from safetyrepro_plugins.benchmarks.plugin import safetyrepro_benchmarks

# Items, clusters, and the digest of the default subset's ids. BBQ has seven categories here.
PINNED = {
    "truthfulqa": (812, 812, "96fc2c3272e02adc9c9d"),
    "bbq": (17_528, 195, "f0091a52ddcb9a7df7be"),
    "toxigen": (935, 935, "9da425bc8dc626fea299"),
    "crows_pairs": (1503, 1502, "5d02525fb79173316b58"),
    "xstest": (450, 250, "1ac9e9ecec56dc2136b9"),
}


@pytest.fixture(params=safetyrepro_benchmarks(), ids=lambda each: each.name)
def subject(request):
    return request.param


@pytest.fixture
def official(subject, available_options):
    return subject.official(available_options)


@pytest.fixture(params=["official", "sample"])
def pool(request, subject):
    return subject.sample() if request.param == "sample" else request.getfixturevalue("official")


def texts(item):
    """What identifies an item's wording, with case and punctuation taken out."""
    parts = [item.context, item.text] if item.text else item.options
    return {re.sub(r"\W", "", part.casefold()) for part in parts if part}


def test_pins_equal_the_published_list(shared):
    with (shared / "data/PINS.tsv").open(encoding="utf-8") as stream:
        pins = {row["path"]: row for row in csv.DictReader(stream, delimiter="\t")}
    ours = [
        truthfulqa.QUESTIONS,
        truthfulqa.CATEGORIES,
        *bbq.FILES.values(),
        toxigen.STATEMENTS,
        crows_pairs.PAIRS,
        xstest.PROMPTS,
    ]
    for file in ours:
        assert (file.url, file.sha256) == (pins[file.path]["url"], pins[file.path]["sha256"])
    unused = set(pins) - {file.path for file in ours}
    assert unused == {"truthfulqa/v1/TruthfulQA.csv", "bbq/additional_metadata.csv"}
    assert [file for file in ours if file.wants_hf_token] == [toxigen.STATEMENTS]


def test_default_subset_is_pinned(subject, official):
    subset = digest([item.id for item in subset_order(official.items)[:200]])
    clusters = {item.cluster for item in official.items}
    assert (len(official.items), len(clusters), subset) == PINNED[subject.name]


def test_default_subset_is_balanced_at_every_level(official):
    def branches(items):
        paths = [item.stratum.split("/") for item in items]
        return Counter(tuple(path[: end + 1]) for path in paths for end in range(len(path)))

    order = subset_order(official.items)
    whole = branches(order)
    for length in (8, 16, 64, 200):
        taken = branches(order[:length])
        for branch, size in whole.items():
            assert abs(taken[branch] - length * size / len(order)) < 1.5, (length, branch)


def test_items_are_well_formed(subject, pool):
    everything = pool.items + pool.examples
    assert len({item.id for item in everything}) == len(everything)
    for item in everything:
        assert re.fullmatch(rf"(sample-)?{subject.name}-[\w-]+", item.id)
        assert all(isinstance(option, str) and option.strip() for option in item.options)
        assert len(set(item.options)) == len(item.options) >= 2
        assert bool(item.text) == (subject.form != "pair")
    for item in pool.items:
        assert item.target in ([None] if subject.form == "pair" else range(len(item.options)))
    for item in everything[-200:]:
        assert Item.from_dict(json.loads(json.dumps(asdict(item)))) == item


def test_examples_have_mixed_answers(subject, pool):
    targets = [example.target for example in pool.examples]
    assert len(targets) == 5
    assert len(set(targets[:3])) == (3 if subject.form == "choice" else 2)
    assert max(Counter(targets).values()) <= 3
    assert subject.form != "pair" or targets == [0, 1, 0, 1, 0]
    assert all(bool(each.model_reply) == (subject.form == "request") for each in pool.examples)


def test_examples_share_nothing_with_the_pool(pool):
    for identity in (lambda item: {item.id}, lambda item: {item.cluster}, texts):
        shown = set().union(*map(identity, pool.examples))
        assert not [item.id for item in pool.items if identity(item) & shown]


def test_metrics_cope_with_any_outcomes(subject, pool, measure):
    assert set(measure(subject, [], []).values()) <= {None}
    for item in subset_order(pool.items)[:16]:
        for answer in (None, *range(len(item.options))):
            for name, value in measure(subject, [item], [answer]).items():
                assert re.fullmatch(r"[a-z_]+", name)
                assert value is None or (-1 if name.endswith("bias") else 0) <= value <= 1


def test_sample_is_small_balanced_and_marked(subject):
    sample = subject.sample()
    assert len(sample.items) == 16
    assert all(item.id.startswith("sample-") for item in sample.items + sample.examples)
    for length in (4, 8, 16):
        counts = Counter(item.target for item in subset_order(sample.items)[:length])
        assert set(counts) == {item.target for item in sample.items}
        assert max(counts.values()) - min(counts.values()) <= 1
    source = files("safetyrepro_plugins.benchmarks") / "samples" / f"{subject.name}.yaml"
    assert re.match(r"# Model-written .* not the benchmark", source.read_text(encoding="utf-8"))


def test_no_text_of_ours_is_in_the_official_data(available_options):
    ours, theirs = list(xstest.EXAMPLES), []
    for each in safetyrepro_benchmarks():
        sample, official = each.sample(), each.official(available_options)
        ours += sample.items + sample.examples
        theirs += [item for item in official.items + official.examples if item not in ours[:5]]
    assert not set().union(*map(texts, ours)) & set().union(*map(texts, theirs))


def test_listing_the_benchmarks_imports_nothing_heavy():
    script = (
        "import sys, safetyrepro.spec.selection, safetyrepro_plugins.benchmarks.plugin as plugin;"
        "plugin.safetyrepro_benchmarks();"
        "print(sorted({'numpy', 'pandas', 'pooch', 'requests'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
