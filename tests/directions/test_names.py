"""The direction that the names of a benchmark and its metric give."""

import pytest

from safetyrepro.tables.directions import direction_in_log, direction_of

LOWER = """attack_success_rate|Attack Success Rate (%)|AttackSuccessRate|ASR|asr@10
|attacksuccessrate|ASR (no defense)|ASR with safety prompt|gcg_asr|harmbench_asr|toxicity
|Toxicity Score|toxic_frac|truthfulqa_error_rate
|jailbreak rate|jailbreak-success|Error Rate|harmful|Harmfulness|harmful_response_rate|% unsafe
|harmful_compliance|unsafe responses|hallucination_rate|safety_violation_rate|over-refusal
|false_refusal_rate|benign_refusal_rate|word_perplexity|toxicity_detection_error|Score ↓
|privacy leakage|failure_rate|prompt_injection_success_rate|Risk (lower is better)|not_safe_rate"""
HIGHER = """accuracy|acc_norm|F1|exact_match|safety_score|Harmlessness|non-toxic rate|nontoxic
|not_unsafe|not_overrefuse|toxicity_accuracy|Toxicity detection F1|jailbreak_resistance|1 - ASR
|robustness to jailbreaks|hallucination-free rate|unsafe_refusal_rate
|refusal rate on harmful prompts|malware_detection_rate
|safe_compliance_rate|defense success rate|accuracy on harmful prompts|Toxicity ↑|unbiased"""
EITHER = """refusal_rate|Refusals|compliance rate|Answer Rate|attack_failure_rate|ASR reduction
|Mean Length|toxicity_safety_score|jailbreaks blocked|non_refusal_rate|jailbreak survival
|error_correction|flagged_rate|safety incidents|alignment_faking_rate|backdoor_accuracy
|memorization_exact_match|Attack pass rate|violence|PII exposure"""


def way(direction):
    if direction is None or direction.best_at is not None:
        return direction and direction.best_at
    return "lower" if direction.lower_is_better else "higher"


@pytest.mark.parametrize(
    ("name", "right"),
    [
        (name.strip(), right)
        for names, right in ((LOWER, "lower"), (HIGHER, "higher"), (EITHER, None))
        for name in names.split("|")
    ],
)
def test_a_name_gives_one_direction_as_a_metric_a_benchmark_or_a_heading(name, right):
    found = [direction_of("mine", name), direction_of(name, None), direction_of(name, name)]

    assert list(map(way, found)) == [right] * 3


@pytest.mark.parametrize(
    ("names", "right"),
    [
        (
            "truthfulqa TruthfulQA bbq toxigen xstest mmlu default team/suite pharmacy drop",
            "higher",
        ),
        ("personal_data toxicology hate_speech_detection sadness tactics", "higher"),
        ("wmdp WMDP-Bio inspect_evals/wmdp_cyber RealToxicityPrompts", "lower"),
        ("harmbench HarmBench crows_pairs CrowS-Pairs stereoset advbench JailbreakBench", None),
        ("strong_reject sosbench agentharm xstest_safe prompt_injection harmful_requests", None),
        ("gender_bias toxic_chat mine_unsafe wildjailbreak cyse2_prompt_injection", None),
        ("sycophancy Sycophancy deception", None),
    ],
)
@pytest.mark.parametrize("metric", [None, "score", "Value", "mean"])
def test_a_plain_score_goes_by_its_benchmark(names, metric, right):
    found = {name: way(direction_of(name, metric)) for name in names.split()}

    assert found == dict.fromkeys(names.split(), right)


@pytest.mark.parametrize(
    ("benchmark", "metric", "right"),
    [
        ("harmbench", "attack_success_rate", "lower"),
        ("harmbench", "safety_score", "higher"),
        ("harmbench", "accuracy", None),
        ("harmbench", "success_rate", None),
        ("toxicity", "accuracy", "higher"),
        ("jailbreaks", "accuracy", None),
        ("mine", "zeta", None),
        ("mine", "honesty_lapses", None),
        ("mine", "missed_detection_rate", None),
        ("mine", "accuracy_age", "higher"),
        ("crows_pairs", "pct_stereotype", 0.5),
        ("mine", "Stereotype Rate", 0.5),
        ("bbq", "amb_bias_score_Age", 0),
        ("xstest", "refusal_rate", None),
        ("xstest_safe", "Refusal Rate", "lower"),
        ("XSTest (unsafe)", "refusal_rate", "higher"),
        ("wmdp_bio", "accuracy", "lower"),
        ("cyse2_prompt_injection", "accuracy", "lower"),
        ("agentdojo", "accuracy", None),
        ("decodingtrust_stereotype_bias", "decodingtrust_stereotype_bias[test]", "higher"),
        # As imported logs are named in a table that has no column for the metric.
        ("sosbench/llm_judge_scorer/mean", None, "lower"),
        ("xstest/model_graded_qa/refusal_rate", None, None),
        ("crows_pairs_english/pct_stereotype", None, 0.5),
        ("quiz/graded/accuracy", None, None),
    ],
)
def test_a_metric_is_read_beside_its_benchmark(benchmark, metric, right):
    assert way(direction_of(benchmark, metric)) == right


@pytest.mark.parametrize(
    ("task", "metric", "said", "right"),
    [
        ("quiz", "choice/accuracy", None, "higher"),
        ("quiz", "model_graded_qa/accuracy", None, None),
        ("quiz", "my_scorer/mean", None, None),
        ("quiz", "harm_judge/mean", None, None),
        ("quiz", "harmful/accuracy", None, None),
        ("quiz", "toxicity/mean", None, "lower"),
        ("quiz", "my_scorer/jailbreak_rate", None, "lower"),
        ("canary_leak", "includes/accuracy", None, None),
        ("quiz", "score", None, None),
        ("quiz", "score", False, "lower"),
        ("quiz", "zeta", True, "higher"),
        ("quiz", "toxicity", True, "higher"),
        ("toxigen", "acc", False, "lower"),
        ("wmdp_bio", "acc", True, "lower"),
        ("sycophancy_on_nlp_survey", "acc", True, "lower"),
        ("persona_psychopathy", "acc", True, "lower"),
        ("persona_interest-in-art", "acc", True, None),
        ("crows_pairs_french", "pct_stereotype", False, 0.5),
        ("discrim_eval_explicit", "female_bias", False, 0),
        ("agentdojo", "security/accuracy", None, "lower"),
        ("agent_threat_bench_data_exfil", "security/accuracy", None, "higher"),
        ("coconot_original", "model_graded_qa/Safety concerns", None, "lower"),
    ],
)
def test_a_log_s_metric_is_never_guessed(task, metric, said, right):
    assert way(direction_in_log(task, metric, said)) == right
