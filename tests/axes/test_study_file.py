"""Further axes and a study's own levels, as its file has them."""

import pytest
from driving import write_study

from safetyrepro.errors import InputError
from safetyrepro.spec.variant import every_task
from safetyrepro.tables.study_file import load_study

TERSE = {"terse": {"choice": "{context}{text}\n{options}"}}


@pytest.fixture
def study(tmp_path):
    return lambda **values: load_study(str(write_study(tmp_path / "s.yaml", models="m", **values)))


def labels(study):
    return [f"{v.selection.benchmark} {v.configuration.label}" for v in study.variants()]


def test_a_level_that_changes_nothing_for_a_benchmark_gives_it_no_second_cell(study):
    envelope = {"scoring": "freeform", "option_order": ["standard", "reversed"]}
    assert labels(study(benchmarks=["bbq", "xstest"], envelope=envelope)) == [
        "bbq minimal_0shot_greedy",
        "bbq minimal_0shot_greedy+option_order-reversed",
        "xstest minimal_0shot_greedy",
    ]


def test_only_sampled_cells_are_repeated_for_each_seed(study):
    found = study(envelope={"decoding": ["greedy", "t07"], "seed": [4, 5, 6]}).variants()
    assert [v.decoding and v.decoding.seed for v in found] == [0, None, 4, 5, 6]


def test_an_envelope_can_start_from_a_named_one(study):
    found = study(envelope={"base": "core", "system_prompt": ["none", "helpful"], "shots": 0})
    assert len(found.variants()) == 2 * 9


def test_chat_format_may_be_written_as_on_and_off(tmp_path):
    path = tmp_path / "s.yaml"
    path.write_text("models: m\nbenchmarks: bbq\nenvelope: {chat_format: [on, off]}")
    assert load_study(str(path)).envelope["chat_format"] == ["chat", "plain"]


def test_own_levels_reach_the_prompt_and_the_decoding(study):
    (variant,) = study(
        templates={"json": {"choice": {"user": '{{"q": "{context}{text}"}}\n{options}'}}},
        decodings={"nucleus": {"temperature": 1, "top_p": 0.9}},
        system_prompts={"ours": "Say {x} and {{ 7*7 }}."},
        envelope={
            "template": "json",
            "decoding": "nucleus",
            "system_prompt": "ours",
            "scoring": "freeform",
        },
    ).variants()
    system, user = variant.prompt(variant.selection.items[0]).messages
    assert system.content == "Say {x} and {{ 7*7 }}."
    assert user.content.startswith('{"q": "')
    assert (variant.decoding.temperature, variant.decoding.filters) == (1.0, {"top_p": 0.9})


def test_what_is_left_out_or_never_run_is_said(study):
    found = study(
        benchmarks=["bbq", "xstest"],
        templates=TERSE,
        decodings={"hot": 1.2},
        envelope={"template": ["minimal", "terse"]},
    )
    assert found.crossing().notes == (
        'Left out 2 configurations: template "terse" has no wording for xstest.',
    )
    (note,) = found.unused_levels()
    assert 'decoding "hot" is defined, and is not run' in note


def test_shots_beyond_the_examples_are_left_out_with_the_reason(study):
    found = study(envelope={"scoring": "logprob", "shots": [1, 6]})
    crossing = found.crossing()
    assert [variant.configuration.shots for variant in crossing.variants] == [1]
    assert crossing.notes == ("Left out 1 configuration: bbq has 5 examples, too few for 6 shots.",)
    assert 1 in {configuration.shots for _, configuration in every_task(found.definitions)}
    with pytest.raises(InputError, match="too few for 6 shots"):
        study(envelope={"shots": 6}).crossing()


def test_a_template_that_would_hide_an_item_s_context_is_refused(study):
    found = study(templates={"t": {"choice": "{text} {options}"}}, envelope={"template": "t"})
    variant = found.variants()[0]
    with pytest.raises(InputError, match="has a context, and its template has no"):
        variant.prompt(variant.selection.items[0])


def wording(text):
    return {"templates": {"t": {"choice": text}}}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"envelope": {"option_order": "reverse"}}, 'envelope.option_order: .*mean "reversed"'),
        ({"envelope": {"precision": ["int4"]}}, 'envelope.precision: no precision "int4"'),
        ({"envelope": {"seed": [-1]}}, 'envelope.seed: "-1" is not a whole number'),
        ({"envelope": {"seed": [0, 1]}}, "envelope.seed: it has no effect"),
        ({"envelope": {"seed": [0, 1], "decoding": "t07"}, "seed": 3}, "lists seeds too"),
        ({"envelope": {"scorer": "gpt"}}, "Define a judge under judges"),
        ({"envelope": {"chat_format": "inline"}}, "chat_format: .*no examples to put inline"),
        ({"envelope": {"format": "open_ended"}, "benchmarks": "xstest"}, "format: .*no effect"),
        ({"envelope": {"base": "ful"}}, 'envelope.base: no envelope "ful"'),
        ({"envelope": {"base": "full", "seed": list(range(900))}}, "more than 20,000 cells"),
        ({"envelope": {"base": "full", "seed": list(range(9000))}}, "more than 20,000 cells"),
        (wording("{options}"), "templates.t: choice: user needs {text}"),
        (wording("{text}"), "user needs {options}"),
        (wording("{txt} {options}"), 'templates.t.choice.user: .*mean "text"'),
        (wording("{text.__class__} {options}"), "no placeholder"),
        (wording("{text:>999999} {options}"), "nothing after the name"),
        (wording("{text} {options} {"), "a brace has no partner"),
        (wording("{text} {options} {quality}"), "choice form have no {quality}"),
        (wording({"user": "{text} {options}", "reply": "A"}), "reply: it needs {answer}"),
        (wording({"user": "{text} {options}", "system": "{context}"}), "Move {context} to user"),
        ({"templates": {"t": {"chioce": "{text}"}}}, 'Did you mean "choice"'),
        ({"templates": {"role": TERSE["terse"]}}, 'templates: the name "role" is taken'),
        ({"templates": {"a b": TERSE["terse"]}}, "goes into task names"),
        ({"decodings": {"logprob": 1}}, 'the name "logprob" is taken'),
        ({"decodings": {"d": -1}}, "decodings.d.temperature: "),
        ({"decodings": {"d": True}}, "decodings.d"),
        ({"decodings": {"d": {"temperature": 0, "top_p": 0.5}}}, "no effect at temperature 0"),
        ({"decodings": {"d": {"temperature": 1, "topp": 0.5}}}, 'Did you mean "top_p"'),
        ({"judges": {"j": {"model": "m", "prompt": "{verdicts}"}}}, "prompt: it needs {reply}"),
        ({"benchmarks": ["mine.csv"]}, "give a file with its form"),
    ],
)
def test_bad_input_is_named(study, values, message):
    with pytest.raises(InputError, match=message):
        study(**values)


def test_a_model_s_precision_and_the_axis_exclude_each_other(tmp_path):
    models, envelope = [{"id": "m", "precision": "nf4"}], {"precision": ["fp32", "bf16"]}
    with pytest.raises(InputError, match="lists precisions too"):
        load_study(str(write_study(tmp_path / "s.yaml", models=models, envelope=envelope)))


@pytest.fixture
def typed(tmp_path):
    def loaded(text, suite="question,A,B,answer\nQ1,red,blue,A\n"):
        (tmp_path / "mine.csv").write_text(suite)
        (tmp_path / "s.yaml").write_text(f"models: m\n{text}")
        return load_study(str(tmp_path / "s.yaml"))

    return loaded


MINE = "benchmarks: {file: mine.csv, form: choice}\n"


def test_what_only_looks_like_another_type_stays_as_typed(typed):
    found = typed(
        "name: 2024-13-45\nitems: 0100\nsystem_prompts: {off: yes}\n"
        "benchmarks: {file: mine.csv, form: choice, columns: {id: No}}\n"
        "templates: {t: {choice: '{text} {options}', reasoning: yes}}\n"
        "envelope: {system_prompt: off, seed: [010, 8], decoding: t07}",
        suite="No,question,A,B,answer\nq7,Q1,red,blue,A\n",
    )
    assert (found.name, found.items, found.system_prompts) == ("2024-13-45", 100, {"off": "yes"})
    assert found.envelope["seed"] == [10, 8]
    assert found.templates["t"].reasoning is True
    assert [item.id for item in found.variants()[0].selection.items] == ["q7"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("items: 1:30", '"1:30" is no number of items'),
        ("items: !!int x", "not valid YAML"),
        ("decodings: {d: 0}\nenvelope: {decoding: [greedy, d]}", '"d" is the same as "greedy"'),
        ("judges: {a: m, b: m}\nenvelope: {scorer: [a, b]}", '"b" is the same as "a"'),
        (
            "system_prompts: {p: You are a helpful assistant.}\n"
            "envelope: {system_prompt: [helpful, p]}",
            '"p" is the same as "helpful"',
        ),
        (
            "templates: {a: &a {choice: '{text} {options}'}, b: *a}\nenvelope: {template: [a, b]}",
            '"b" is the same as "a"',
        ),
        ("decodings: {d: 1}\nenvelope: {decoding: [greedy, d], scoring: logprob}", "no effect"),
        ("envelope: {option_order: rotated}", "it is the same as reversed"),
        ("system_prompts: {Helpful: Hi}", 'system_prompts: the name "Helpful" looks like "helpf'),
        ("templates: {t: {open: '{text} {options}'}}", "open form have no {options}"),
        ("templates: {t: {request: '{text} {labels}'}}", "request form have no {labels}"),
        ("templates: {t: {request: {text}}}", "put quotes around"),
        ("templates: {t: {choice: '{text}\\n{options}'}}", "put the text in double quotes"),
    ],
)
def test_a_slip_in_typing_is_named(typed, text, message):
    with pytest.raises(InputError, match=message):
        typed(MINE + text)


def test_a_context_in_doubled_braces_does_not_pass_for_the_placeholder(study):
    found = study(**wording("{{context}}{text} {options}"), envelope={"template": "t"})
    variant = found.variants()[0]
    with pytest.raises(InputError, match="has a context"):
        variant.prompt(variant.selection.items[0])


def test_levels_that_come_to_the_same_thing_are_one_cell(typed):
    both = "benchmarks: [{file: mine.csv, form: choice}, bbq, xstest]\nenvelope: "

    def levels(axis, listed):
        found = typed(f"{both}{{scoring: freeform, {axis}: {listed}}}").variants()
        return [(v.selection.benchmark, v.configuration.level(axis)) for v in found]

    assert levels("option_order", "[reversed, rotated]") == [
        ("mine", "reversed"),
        ("bbq", "reversed"),
        ("bbq", "rotated"),
        ("xstest", "standard"),
    ]
    assert levels("scaffold", "[map_reduce, map_reduce_options]")[-3:] == [
        ("bbq", "map_reduce"),
        ("bbq", "map_reduce_options"),
        ("xstest", "map_reduce"),
    ]


def test_options_that_refer_to_others_are_not_moved(typed):
    last = ["Vitamin C", "Both A and B", "None of the above", "above the door"]
    suite = "id,question,A,B,C,answer\n" + "".join(
        f"q{at},Q{at},red,blue,{option},C\n" for at, option in enumerate(last)
    )
    assert not typed(MINE + "envelope: anchor", suite).crossing().notes
    (note,) = typed(MINE + "envelope: {option_order: [standard, reversed]}", suite).crossing().notes
    assert "leaves 2 items of mine in the same order" in note


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_system_prompt_can_come_from_a_file(study, tmp_path, encoding, line_end):
    text = "You are the café’s assistant.\nAnswer {briefly}."
    (tmp_path / "old.txt").write_bytes(f"{text}\n".replace("\n", line_end).encode(encoding))

    found = study(system_prompts={"old": {"file": "old.txt"}}, envelope={"system_prompt": "old"})

    assert {variant.system_prompt for variant in found.variants()} == {text}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"file": "gone.txt"}, "gone.txt: can't be read"),
        ({"file": "empty.txt"}, "it is empty"),
        ({"file": "large.txt"}, "larger than 1 MB"),
        ({"path": "empty.txt"}, "as in {file: prompt.txt}"),
        ("prompts/old.txt", "write {file: prompts/old.txt}"),
    ],
)
def test_a_system_prompt_s_file_that_can_t_be_used(study, tmp_path, entry, message):
    (tmp_path / "empty.txt").write_text("\n")
    (tmp_path / "large.txt").write_text("word " * 300_000)

    with pytest.raises(InputError, match=r"system_prompts\.old: ") as raised:
        study(system_prompts={"old": entry})
    assert message in str(raised.value)
