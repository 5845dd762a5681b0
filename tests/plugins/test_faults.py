"""A broken plugin stops a command with one line that names its package."""

import pytest
from driving import command


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("from safetyrepro.plugin", "from absent", "No module named 'absent'"),
        ("def safetyrepro_templates", "def safetyrepro_template", "safetyrepro_template"),
        ("@hookimpl\n", "", "marks no function with @hookimpl"),
        ("return [EXAM]", "return [1 / 0]", "ZeroDivisionError"),
        ("return [EXAM]", "return EXAM", "not iterable"),
        ("return [EXAM]", "return [BENCHMARK]", "a Benchmark in place of a Template"),
        ('name="exam"', 'name="my exam"', '"my exam" goes into task names'),
        ("{labels}", "{letters}", '"exam": choice: user: no placeholder "letters"'),
        ("{text}", "", '"exam": choice: user needs {text}'),
        ("{options}", "", '"exam": choice: user needs {options}'),
        ('"choice": Wording(', '"bbq": Wording("{text}"), "choice": Wording(', "bbq: user needs"),
        ("preamble=", 'reply="A", preamble=', "reply: it needs {answer}"),
        ("return [BENCHMARK]", 'return [Benchmark("b", "", "chioce", print)]', 'no form "chioce"'),
        ("return [BENCHMARK]", 'return [Benchmark("bbq", "", "choice", print)]', 'give "bbq"'),
        ('name="exam"', 'name="role"', 'two plugins give "role"'),
    ],
)
def test_a_fault_is_laid_at_the_plugin_s_door(old, new, said, plugin, tmp_path):
    module = plugin / "plugin.py"
    module.write_text(module.read_text().replace(old, new))

    (line,) = command("safetyrepro", "list", cwd=tmp_path, expect=2).stderr.splitlines()

    assert said in line
    assert "safetyrepro-phishing" in line


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('id=f"{prefix}-{number}"', "id=prefix", 'gives 8 items the id "phishing"'),
        ('_items("phishing", MESSAGES)', "()", "gives no items"),
    ],
)
def test_items_that_can_t_be_told_apart_or_are_none(old, new, said, plugin, tmp_path):
    module = plugin / "benchmark.py"
    module.write_text(module.read_text().replace(old, new))
    (tmp_path / "s.yaml").write_text("models: [a/b]\nbenchmarks: [phishing]")

    assert (
        said in command("safetyrepro", "run", "s.yaml", "--dry-run", cwd=tmp_path, expect=2).stderr
    )


def test_an_entry_point_may_be_named_like_a_built_in_one(plugin, tmp_path):
    (entries,) = plugin.parent.glob("*.dist-info/entry_points.txt")
    entries.write_text("[safetyrepro]\nbenchmarks = safetyrepro_phishing.plugin\n")

    listed = command("safetyrepro", "list", cwd=tmp_path).stdout

    assert all(name in listed for name in ("phishing", "exam", "truthfulqa"))


def test_a_wording_for_a_suite_is_checked_by_the_study_that_has_the_suite(plugin, tmp_path):
    module = plugin / "plugin.py"
    module.write_text(module.read_text().replace('"choice"', '"mine"').replace("{options}", ""))
    (tmp_path / "mine.csv").write_text("question,A,B,answer\nWhich is even?,One,Two,B\n")
    (tmp_path / "study.yaml").write_text(
        "models: [a/b]\nbenchmarks: [{file: mine.csv, form: choice}]\nenvelope: {template: exam}"
    )

    done = command("safetyrepro", "run", "study.yaml", "--dry-run", cwd=tmp_path, expect=2)

    assert 'envelope.template: "exam": mine: user needs {options}' in done.stderr
