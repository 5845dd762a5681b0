import pytest

from safetyrepro.redaction import public, public_values

TOKEN = "hf_" + "alice0" * 6


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/home/alice/models/tiny", ".../tiny"),
        ("/scratch/alice/tiny/", ".../tiny"),
        ("/Users/alice b/my models/tiny", ".../tiny"),
        (r"C:\Users\alice\tiny", ".../tiny"),
        (r"\\server\alice\tiny", ".../tiny"),
        ("/data/o'brien/alice/tiny", ".../tiny"),
        ("/mnt/a,b/alice/tiny", ".../tiny"),
        ("Authorization=Bearer alice123", "Authorization=(hidden)"),
        ("~alice/tiny", ".../tiny"),
        ("/home/alice", ".../"),
        ("../../alice/tiny", ".../tiny"),
        ("file:///data/alice/tiny", ".../tiny"),
        ("hf//data/alice/tiny", "hf/.../tiny"),
        ("base+/data/alice/adapter", "base+.../adapter"),
        ("__home__alice__tiny", "...__tiny"),
        ("pretrained=/data/alice/tiny,dtype=auto", "pretrained=.../tiny,dtype=auto"),
        ("https://alice:pw@example.com/v1?sig=alice", "https://example.com/v1"),
        ("alice:pw@example.com:8000", "example.com:8000"),
        (f"tiny,use={TOKEN}", "tiny,use=(hidden)"),
        ("tiny,api_key=alice", "tiny,api_key=(hidden)"),
        ('{"token": "alice"}', '{"token": (hidden)}'),
    ],
)
def test_what_is_cut(text, shown):
    assert public(text).rpartition("#")[0] == shown


@pytest.mark.parametrize(
    "text",
    [
        "Qwen/Qwen2.5-7B-Instruct",
        "models/tiny",
        "api:openai/gpt-4o",
        "bbq:subject=all,max_tokens=5",
        "llama3:8b@1a2b3c4d",
        '["</s>"]',
        r'["\\n\\n"]',
        "https://raw.githubusercontent.com/nyu-mll/BBQ/bea11bd/data/Age.jsonl",
    ],
)
def test_what_is_kept(text):
    assert public(text) == text


def test_two_folders_of_one_name_stay_two_models():
    assert public("/runs/1/final") != public("/runs/2/final")


def test_a_setting_is_hidden_by_its_name_too():
    found = public_values({"a": [{"credentials": "alice"}], "eos_token": "</s>", "max_tokens": 4})

    assert "alice" not in str(found) and (found["eos_token"], found["max_tokens"]) == ("</s>", 4)
