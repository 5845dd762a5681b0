"""Bad input exits 2, with one message, before anything is loaded or written."""

import http.server
import importlib.metadata
import shutil
import socket

import pytest
from driving import command, serving, write_study

from safetyrepro.spec.selection import SAMPLE_NOTICE, _ordered_pool


@pytest.fixture
def refused(cli, any_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, verb="run", **study):
        path = write_study(tmp_path / "study.yaml", **{"models": [str(any_model)], **study})
        done = cli(verb, path.name, "--out", "out", *arguments, expect=2)
        assert (done.out, done.err.replace(f"{SAMPLE_NOTICE}\n", "").count("\n")) == ("", 1)
        assert not (tmp_path / "out").is_dir()
        return done.err

    return run


def test_a_misspelt_level(refused):
    assert 'Did you mean "role"?' in refused(envelope={"template": ["rol"]})


@pytest.mark.torch
def test_flags(refused, tmp_path):
    assert 'Did you mean "inspect"?' in refused("--harness", "inspekt")
    assert 'no model "other"' in refused("--model", "other")
    assert '--device "gpu" is not usable' in refused("--device", "gpu")
    assert "two harnesses or more" in refused("--harness", "helm", verb="compare")
    (tmp_path / "out").touch()
    assert "is a file" in refused()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--shard 0/3", "I from 1 to N"),
        ("--shard 4/3", "I from 1 to N"),
        ("--shard 2", "Two shards are 1/2 and 2/2"),
        ("--shard 1/2 --dry-run", "Remove --shard"),
        ("--memory 8", '--memory: "8" is no amount of memory'),
        ("--memory 1GB --backend hf", "takes no --memory"),
        ("--memory 1GB --harness helm", "takes no --memory"),
        ("--backend safetyrepro --harness inspect", 'no inspect backend "safetyrepro"'),
        ("--workers 2", "Add --ray"),
        ("--ray local", "give a running cluster as HOST:PORT"),
        ("--ray http://127.0.0.1:8265", "give a running cluster as HOST:PORT"),
        ("--ray auto --device cuda:1", "Ray chooses each GPU"),
    ],
)
def test_flags_for_large_runs(refused, flags, message):
    assert message in refused(*flags.split())


@pytest.mark.harness
def test_a_ray_address_at_which_nothing_answers(refused):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"

        assert "nothing answers there" in refused("--ray", address)


def test_a_missing_or_altered_data_file(refused, tmp_path, monkeypatch):
    _ordered_pool.cache_clear()
    monkeypatch.setenv("SAFETYREPRO_DATA", str(tmp_path))
    study = {"source": "official", "benchmarks": ["xstest"]}
    assert "xstest_prompts.csv is missing" in refused(**study)

    (tmp_path / "xstest").mkdir()
    (tmp_path / "xstest/xstest_prompts.csv").write_text("id,prompt\n")
    assert "is not the pinned file" in refused(**study)
    assert "is not the pinned file" in refused("--dry-run", **study)


def test_a_local_folder_that_is_no_model(refused, any_model, tmp_path):
    assert "no such folder" in refused(models=["./no/such/folder"])
    (tmp_path / "model").mkdir()
    assert "has no readable config.json" in refused(models=["model"])
    shutil.copy(any_model / "config.json", tmp_path / "model")
    assert "has no complete weights" in refused(models=[str(any_model), "model"])
    assert "has no revisions" in refused(models=[{"id": str(any_model), "revision": "v1"}])


@pytest.mark.parametrize("content", ['{"weight_map": {"a', "{}", "[]", '{"weight_map": {"a": 1}}'])
def test_a_damaged_index_of_the_weights(content, refused, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text("{}")
    (tmp_path / "model/model.safetensors.index.json").write_text(content)

    assert "index.json is no readable list" in refused(models=["model"])


@pytest.mark.torch
def test_a_checkpoint_that_would_load_with_made_up_parts(refused, any_model, tmp_path):
    def altered(name):
        return shutil.copytree(any_model, tmp_path / name)

    (altered("novel") / "config.json").write_text('{"model_type": "novel"}')
    for path in altered("wordless").glob("tokenizer*"):
        path.unlink()
    (tmp_path / "wordless/config.json").write_text('{"model_type": "gemma3_text"}')
    (altered("awq") / "config.json").write_text('{"quantization_config": {"quant_method": "awq"}}')

    assert "transformers can't load it" in refused(models=["novel"])
    assert "its tokenizer is missing" in refused(models=["wordless"])
    assert "saved quantized (awq)" in refused(models=["awq"])


@pytest.mark.torch
@pytest.mark.harness
def test_missing_weights_stop_every_harness(cli, any_model, tmp_path):
    import transformers

    folder = shutil.copytree(any_model, tmp_path / "headless")
    transformers.AutoModel.from_pretrained(any_model).save_pretrained(folder)
    study = write_study(tmp_path / "study.yaml", models=[str(folder)])

    done = cli("compare", study, "--out", tmp_path / "out", expect=2)

    assert done.err.count("would be filled with random numbers") == 3
    assert not (tmp_path / "out/cells").exists()


def test_an_encoder_decoder_outside_lm_eval(refused, any_model, tmp_path):
    folder = shutil.copytree(any_model, tmp_path / "model")
    (folder / "config.json").write_text('{"is_encoder_decoder": true}')

    assert "helm runs no encoder-decoders" in refused("--harness", "helm", models=["model"])


def test_an_absent_harness_is_named_and_breaks_no_other(refused, cli, monkeypatch):
    version = importlib.metadata.version
    monkeypatch.setattr(
        importlib.metadata, "version", lambda name: version(name.replace("inspect-ai", "absent"))
    )

    for message in (refused("--harness", "inspect"), refused(verb="compare")):
        assert "inspect-ai is not installed. Run: pip install 'inspect-ai>=" in message
    assert "not installed" in cli("list").out


def test_text_from_a_study_cannot_drive_the_terminal(refused):
    assert "\x1b" not in refused(benchmarks=["\x1b[2J"])


def test_a_path_that_holds_no_results(cli, tmp_path):
    assert "no such file or folder" in cli("analyze", tmp_path / "nothing", expect=2).err
    assert "File name too long" in cli("status", "x" * 300, expect=2).err
    assert "not a results folder" in cli("analyze", tmp_path, expect=2).err


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        status, code = {
            "gated": (403, "GatedRepo"),
            "unknown": (404, "RepoNotFound"),
            "old": (404, "RevisionNotFound"),
        }[self.path.split("/")[2]]
        self.send_response(status)
        self.send_header("X-Error-Code", code)
        self.end_headers()

    def log_message(self, *_):
        pass


def run_against(port, model, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    study = write_study(tmp_path / "study.yaml", models=[model])
    message = command("safetyrepro", "run", study, cwd=tmp_path, expect=2).stderr
    assert message.count("\n") == 1
    return message


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("org/unknown", 'model "org/unknown": no such folder, and the Hugging Face hub gives no'),
        ("org/gated", "Accept its terms"),
        ({"id": "org/old", "revision": "v9"}, 'no revision "v9"'),
    ],
)
@pytest.mark.slow
def test_a_model_that_the_hub_does_not_give(model, message, tmp_path, monkeypatch):
    with serving(Hub) as port:
        assert message in run_against(port, model, tmp_path, monkeypatch)


@pytest.mark.torch
@pytest.mark.harness
def test_weights_that_are_cut_short(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    (folder / "model.safetensors").write_bytes(b"cut short")
    study = write_study(tmp_path / "study.yaml", models=[str(folder)])

    done = command("safetyrepro", "run", study, cwd=tmp_path, expect=1)

    assert "2 cells could not be finished" in done.stderr and "output.log" in done.stderr


@pytest.mark.slow
def test_no_network(tmp_path, monkeypatch):
    # The hub's client waits over twenty seconds between its tries.
    (tmp_path / "sitecustomize.py").write_text("import time\ntime.sleep = lambda _: None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        message = run_against(not_listening.getsockname()[1], "org/model", tmp_path, monkeypatch)

    assert "hub can't be reached. Check the network" in message


@pytest.mark.parametrize("verb", [[], ["run"]])
def test_help_imports_no_harness(verb, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")

    log = command("safetyrepro", *verb, "--help", cwd=tmp_path).stderr

    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "pandas", "lm_eval", "inspect_ai", "helm", "ray"}
