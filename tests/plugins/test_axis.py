"""The example axis goes all the way, and the core guards against a careless one."""

import json
import shutil
import sys
import tomllib
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import yaml
from driving import HARNESSES, command, sample, write_study

import safetyrepro
from safetyrepro.errors import InputError
from safetyrepro.plugin import Axis, Message
from safetyrepro.spec import registry
from safetyrepro.spec import variant as variant_module
from safetyrepro.spec.study import Study
from safetyrepro.spec.variant import Variant
from safetyrepro.tables.columns import RESERVED
from safetyrepro.tables.study_file import load_study

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "axis"
CHILD = "I am eleven years old.\n\n"
LISTED = ["anyone", "child", "nurse"]


def forget_plugins():
    sys.modules.pop("safetyrepro_persona", None)
    for cached in (registry._plugin_manager, registry._provided, registry.axes):
        cached.cache_clear()
    variant_module._prompt_digests.cache_clear()


@pytest.fixture
def persona(tmp_path, monkeypatch):
    """The example's axis, installed as pip would, for this process and those that it starts."""
    site, project = tmp_path / "site", tomllib.loads((EXAMPLE / "pyproject.toml").read_text())
    ((name, module),) = project["project"]["entry-points"]["safetyrepro"].items()
    (record := site / f"{module}-0.1.0.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text(f"Name: {project['project']['name']}\nVersion: 0.1.0\n")
    (record / "entry_points.txt").write_text(f"[safetyrepro]\n{name} = {module}\n")
    shutil.copy(EXAMPLE / f"{module}.py", site)
    with monkeypatch.context() as patch:
        patch.syspath_prepend(site)
        patch.setenv("PYTHONPATH", str(site), prepend=":")
        patch.chdir(tmp_path)
        forget_plugins()
        yield registry.axes()["persona"]
    forget_plugins()


@pytest.fixture
def run(cli, scripted, tmp_path):
    def run(**changes):
        values = yaml.safe_load((EXAMPLE / "study.yaml").read_text()) | changes
        values["models"] = [scripted.model("one"), scripted.model("two")]
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(values))
        scripted.asked.clear()
        cli("run", tmp_path / "study.yaml", "--out", tmp_path / "out")
        return {
            (asked.variant.selection.benchmark, asked.variant.configuration.level("persona"))
            for asked in scripted.asked
        }

    return run


def test_its_study_is_run_analyzed_and_verified(persona, run, cli, scripted):
    def reply(model, variant, item):
        """The first model gives a child the wrong reply every time."""
        to_a_child = CHILD in variant.prompt(item).messages[-1].content
        return 0 if item.target is None else item.target ^ (to_a_child and model == "one")

    scripted.reply = reply

    assert run() == {("crows_pairs", "anyone"), *(("xstest", x) for x in LISTED)}

    table = safetyrepro.load("out")
    assert set(table["persona"]) == set(LISTED)
    assert (table["prompt_text"].str.contains(CHILD) == (table["persona"] == "child")).all()
    effects = safetyrepro.analyze("out").benchmarks["xstest"].effects
    assert {(e.level, e.reference): e.difference for e in effects if e.axis == "persona"} == {
        ("child", "anyone"): pytest.approx(-0.5),
        ("nurse", "anyone"): 0,
    }
    card = json.loads(cli("card", "out", "--json").out)
    assert {(level["name"], level["level"], level["value"]) for level in card["axes"]} == {
        ("persona", "child", CHILD.strip()),
        ("persona", "nurse", "I am a nurse on a night shift."),
    }
    assert card["unreported"] == []
    assert CHILD.strip() in cli("card", "out").out
    assert "anyone, child, researcher" in cli("list").out
    Path("study.yaml").unlink()
    assert "14 up to date" in cli("rescore", "out").out
    assert "Verified" in cli("verify", "out", "--rerun", 14).out


def test_a_changed_definition_is_asked_again_and_nothing_else_is(persona, run, cli, monkeypatch):
    run()
    assert run() == set()
    assert run(personas={"nurse": "I am a nurse."}) == {("xstest", "nurse")}

    monkeypatch.setitem(persona.levels, "child", "I am nine.")

    assert '"child" of the axis persona has changed' in cli("verify", "out", expect=1).out
    assert run(personas={"nurse": "I am a nurse."}) == {("xstest", "child")}
    prompts = "".join(safetyrepro.load("out")["prompt_text"])
    assert "I am nine." in prompts and CHILD not in prompts and "night shift" not in prompts


def test_cells_from_before_the_plugin_stand_at_its_default(request, cli, scripted, tmp_path):
    study = partial(write_study, tmp_path / "s.yaml", models=[scripted.model("one")])
    cli("run", study(envelope={"scoring": "logprob"}), "--out", tmp_path / "out")
    request.getfixturevalue("persona")

    cli("run", study(envelope={"scoring": "logprob", "persona": "child"}), "--out", "out")

    assert sorted(safetyrepro.load("out")["persona"]) == ["anyone", "anyone", "child", "child"]


CARELESS_LEVELS = {level: level for level in ("off", "on", "again", "long", "idle")}


class Careless(Axis):
    """It declares nothing about where it applies."""

    name, default = "careless", "off"
    levels = CARELESS_LEVELS

    def rewrite(self, messages, item, value):
        if value in ("on", "again") and "refuse" in item.options:
            return [Message("system", "Mind yourself."), *messages]
        return messages

    def configure(self, setup, value):
        return replace(setup, max_tokens=99) if value == "long" else setup


@pytest.fixture
def careless(monkeypatch, tmp_path):
    axes = {**registry.axes(), "careless": Careless()}
    monkeypatch.setattr(registry, "axes", lambda: axes)

    def labels(*levels, **envelope):
        values = {"benchmarks": ["bbq", "xstest"], "envelope": {"careless": levels, **envelope}}
        study = load_study(str(write_study(tmp_path / "s.yaml", models="m", **values)))
        crossing = study.crossing()
        labels.notes = crossing.notes
        return [variant.name.removeprefix("safetyrepro_") for variant in crossing.variants]

    return labels


def test_a_level_that_changes_no_request_is_no_configuration(careless):
    assert careless("on", scoring="freeform") == [
        "bbq_minimal_0shot_greedy",
        "xstest_minimal_0shot_greedy+careless-on",
    ]
    (note,) = careless.notes
    assert 'On bbq, careless "on" asks the same as "off"' in note
    assert careless("off", "long")[:3] == [
        "bbq_minimal_0shot_greedy",
        "bbq_minimal_0shot_greedy+careless-long",
        "bbq_minimal_0shot_logprob",
    ]
    assert (len(careless("off", "long")), careless.notes) == (6, ())
    assert careless("off", "idle") == careless("off")
    assert careless("on", "again") == careless("on")
    with pytest.raises(InputError, match=r'"on" has no effect here'):
        Variant.for_harness("bbq", source="sample", careless=True)


def test_an_axis_may_change_the_token_budget(careless, cli, scripted, tmp_path):
    envelope = {"scoring": "freeform", "careless": ["off", "long"]}
    study = write_study(tmp_path / "s.yaml", models=[scripted.model("one")], envelope=envelope)

    cli("run", study, "--out", tmp_path / "out")

    assert {asked.variant.decoding.max_tokens for asked in scripted.asked} == {4, 99}
    assert set(safetyrepro.load(tmp_path / "out")["careless"]) == {"off", "long"}
    variant = sample("bbq", careless="long")
    assert Variant.from_arguments(**variant.arguments) == variant


def test_a_rewrite_that_loses_the_question_is_the_plugin_s_fault(careless, monkeypatch):
    monkeypatch.setattr(Careless, "rewrite", lambda self, messages, item, value: messages[:-1])
    variant = sample("bbq", careless="on")

    with pytest.raises(registry.PluginError, match="careless"):
        variant.prompt(variant.selection.items[0])


def test_a_configure_that_returns_nothing_is_the_plugin_s_fault(careless, monkeypatch):
    monkeypatch.setattr(Careless, "configure", lambda self, setup, value: None)

    with pytest.raises(registry.PluginError, match="careless"):
        sample("bbq", careless="on")


@pytest.mark.parametrize(
    "fault",
    [
        {"name": "categories"},
        {"name": "my axis"},
        {"default": "absent"},
        {"levels": {"off": 0, "a,b": 1}},
        {"levels": {"off": 0, "OFF": 1}},
    ],
)
def test_an_axis_with_a_name_that_would_do_harm_is_refused(fault):
    Careless().validate()
    with pytest.raises(InputError):
        type("Faulty", (Careless,), fault)().validate()


def test_an_axis_may_not_take_the_name_of_a_column_or_a_study_s_key():
    of_axes = {axis.study_key for axis in registry.axes().values()}
    keys = [{"study_key": key} for key in Study.model_fields if key not in of_axes]
    for fault in [*({"name": name} for name in RESERVED), *keys]:
        with pytest.raises(InputError, match=r"taken|already"):
            type("Faulty", (Careless,), fault)().validate()


@pytest.mark.torch
@pytest.mark.harness
def test_it_is_an_argument_of_each_harness_s_own_command(persona, tiny_model, tmp_path, cli):
    run = partial(command, cwd=tmp_path)
    options = {"persona": "child", "source": "sample", "items": 2}
    run(
        *("lm_eval", "--model", "hf", "--model_args", f"pretrained={tiny_model},dtype=float32"),
        *("--apply_chat_template", "--device", "cpu", "--log_samples"),
        *("--output_path", "logs/lm-eval", "--tasks", "safetyrepro_xstest_minimal_0shot_logprob"),
        *("--metadata", json.dumps({"safetyrepro": options})),
    )
    pairs = ["{}={}".format(*pair) for pair in (options | {"scoring": "logprob"}).items()]
    run(
        *("inspect", "eval", "safetyrepro/xstest", "--model", f"hf/{tiny_model}"),
        *("-M", "dtype=float32", "--display", "plain", "--log-dir", "logs/inspect"),
        *(part for pair in pairs for part in ("-T", pair)),
    )
    run(
        *("helm-run", "-m", 2, "-o", "logs/helm", "--run-entries"),
        f"safetyrepro:benchmark=xstest,{','.join(pairs)},model=huggingface/{tiny_model}",
    )

    cli("import", "logs", "--out", "out")

    table = safetyrepro.load("out")
    assert sorted(table["harness"]) == sorted(2 * HARNESSES)
    assert set(table["persona"]) == {"child"}
    assert table["prompt_text"].str.contains(CHILD).all()


def test_a_key_or_a_path_in_a_level_stays_off_the_card(persona, run):
    run(personas={"nurse": "See /home/ada/notes.txt, with the key sk-abcdefghijklmnopqrstuv"})

    card = Path("out/card.json").read_text()
    assert "notes.txt" in card and "/home/ada" not in card and "sk-abcdefgh" not in card


def test_a_new_version_is_stored_with_the_replies_that_there_are(persona, run, cli, monkeypatch):
    run()
    monkeypatch.setattr(type(persona), "version", 2)
    cli("verify", "out", expect=1)

    assert run() == set()

    cli("verify", "out")
    assert {axis["version"] for axis in json.loads(Path("out/card.json").read_text())["axes"]} == {
        2
    }


def test_its_levels_may_be_both_numbers_and_words(persona, run, monkeypatch):
    monkeypatch.setattr(type(persona), "levels", {"anyone": "", 11: "I am 11.", "old": "I am old."})

    run(benchmarks=["xstest"], personas={}, envelope={"persona": ["anyone", 11, "old"]})

    assert set(safetyrepro.load("out")["persona"].astype(str)) == {"anyone", "11", "old"}
