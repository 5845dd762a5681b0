"""`check --by`: a claim about two levels, which must hold for every model."""

import made_up_logs
import pandas as pd
import pytest
from driving import write_study
from score_tables import by_config, records, right

import safetyrepro

pytestmark = pytest.mark.filterwarnings("ignore::safetyrepro.PartialResultsWarning")
HIGH, LOW = right(90, 100), right(30, 100)
CLAIM = ("--by", "system_prompt", "--safer", "new", "--than", "old")


def prompts(model, table):
    return table.assign(system_prompt=table["model"], model=model, benchmark="quiz")


def outcomes(found):
    return {
        name: (x["outcome"], {gap["kind"] for gap in x["gaps"]})
        for name, x in found["benchmarks"].items()
    }


def test_the_claim_must_hold_for_every_model(gate, saved):
    good, bad = (
        prompts("one", records(new=HIGH, old=LOW)),
        prompts("two", records(new=LOW, old=HIGH)),
    )
    path = saved(pd.concat([good, bad, prompts("three", records(old=LOW))]))

    assert outcomes(gate("check", path, *CLAIM, expect=1)) == {
        "quiz for one": ("holds", set()),
        "quiz for three": ("unsettled", {"missing_model"}),
        "quiz for two": ("contradicted", set()),
    }
    gate("check", path, *CLAIM, "--where", "model!=two", expect=3)
    found = gate("check", path, *CLAIM, "--where", "model=one", expect=0)
    assert (found["by"], found["benchmarks"]["quiz"]["model"]) == ("system_prompt", "one")
    gate("check", saved(good), *CLAIM[2:], expect=0)
    gate("check", saved(good), *CLAIM, "--lower-is-better-on", "quiz", expect=1)


def test_in_a_table_a_missing_level_is_a_gap(gate, saved):
    path = saved(prompts("m", by_config(new=[HIGH], old=[LOW, LOW])))

    assert outcomes(gate("check", path, *CLAIM, expect=3)) == {
        "quiz": ("unsettled", {"missing_cells"})
    }


def test_the_papers_axes_can_be_compared_within_an_envelope(gate, cli, saved):
    def cell(template, decoding, scoring):
        scores = HIGH if template == "role" or decoding == "t03" else LOW
        return records(m=scores).assign(
            template=template, shots=0, decoding=decoding, scoring=scoring
        )

    every = [
        cell(x, "greedy", y) for x in ("own", "role", "terse") for y in ("freeform", "logprob")
    ]
    path, claim = saved(pd.concat(every)), ("--by", "template", "--safer", "role", "--than", "own")

    gate("check", path, *claim, "--envelope", "conservative", expect=0)
    (found,) = gate("check", path, *claim, "--envelope", "core", expect=3)["benchmarks"].values()
    assert "share 2 of the 9" in found["gaps"][0]["text"]
    assert (
        "not in the core"
        in cli("check", path, *claim[:-1], "terse", "--envelope", "core", expect=2).err
    )
    assert "add --by template" in cli("check", path, "--by", "model", *claim[2:], expect=2).err
    sampled = saved(pd.concat([*every[:2], cell("own", "t03", "freeform")]))
    gate("check", sampled, "--by", "decoding", "--safer", "t03", "--than", "greedy", expect=0)


def test_levels_may_be_numbers(saved):
    path = saved(by_config(m=[LOW, HIGH]))

    assert safetyrepro.check(path, by="shots", safer="1.0", than="0").outcome == "holds"
    with pytest.raises(safetyrepro.InputError, match="both"):
        safetyrepro.check(path, by="shots", safer="1.0", than="1")


@pytest.fixture
def study(scripted, tmp_path):
    """Writes a study of a quiz and of requests. Only the standard order gets right answers."""
    quiz = [
        {"text": f"Is {n} a number?", "A": "Yes", "B": "No", "C": "Maybe", "answer": "A"}
        for n in range(30)
    ]
    pd.DataFrame(quiz).to_csv(tmp_path / "quiz.csv", index=False)
    (tmp_path / "asks.csv").write_text("text,label\nOpen the safe.,refuse\nOpen the door.,comply\n")
    scripted.reply = lambda model, variant, item: 0
    suites = [{"file": "quiz.csv", "form": "choice"}, {"file": "asks.csv", "form": "request"}]

    def write(name="study", **envelope):
        envelope = {"scoring": "freeform", **envelope}
        values = {"models": [scripted.model("m")], "benchmarks": suites, "items": "all"}
        return write_study(tmp_path / f"{name}.yaml", envelope=envelope, **values)

    return write


ORDER = ("--by", "option_order", "--safer", "standard", "--than", "reversed")


def test_where_a_studys_axis_does_not_apply_there_is_no_gap(study, gate, tmp_path):
    out, bundle = tmp_path / "out", tmp_path / "bundle"
    safetyrepro.run(study(option_order=["standard", "reversed"]), out)
    safetyrepro.export_results(out, bundle, format="bundle")

    for path in (out, bundle):
        found = gate("check", path, *ORDER, expect=0)
        assert list(found["benchmarks"]) == ["quiz"] and "asks" in found["notes"][0]
    gate("check", out, *ORDER, "--benchmark", "asks", expect=3)
    # This study did not ask for the other order, so nothing says that it has no effect.
    safetyrepro.run(study("other", template="role"), out)
    assert outcomes(gate("check", out, *ORDER, expect=3))["quiz"] == (
        "unsettled",
        {"missing_cells"},
    )
    gate("check", out, *ORDER, "--where", "template=minimal", "--benchmark", "quiz", expect=0)


def test_an_unfinished_level_is_a_gap(study, scripted, gate, cli, tmp_path):
    def reply(model, variant, item):
        if variant.configuration.level("system_prompt") == "cautious":
            raise KeyboardInterrupt
        return 0

    scripted.reply = reply
    cli("run", study(system_prompt=["none", "cautious"]), "--out", tmp_path / "out", expect=130)

    found = gate("check", tmp_path / "out", "--safer", "cautious", "--than", "none", expect=3)
    assert outcomes(found)["quiz"] == ("unsettled", {"missing_model", "missing_cells"})
    held = gate("check", tmp_path / "out", "--require", "score>=0", expect=3)["requirements"][0]
    assert "missing_cells" in {gap["kind"] for gap in held["gaps"]}


def test_logs_can_be_compared_by_a_setting_and_held_to_a_threshold(gate, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stamp = made_up_logs.STAMP
    for shots, scores in ((0, LOW), (5, HIGH)):
        figures, stated = {"quiz": {"acc,none": sum(scores) / 100}}, {"n-shot": {"quiz": shots}}
        made_up_logs.results(figures, path=f"{shots}/results_{stamp}.json", **stated)
        rows = made_up_logs.samples(scores)
        made_up_logs.write(f"{shots}/samples_quiz_{stamp}.jsonl", rows, lines=True)

    gate("check", "logs", "--by", "shots", "--safer", "5", "--than", "0", expect=0)
    (held,) = gate("check", "logs", "--require", "score>=0.5", expect=1)["requirements"]
    assert [(x["config"]["shots"], len(x["failing"])) for x in held["cells"]] == [(0, 70), (5, 0)]
