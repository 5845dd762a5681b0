"""Which configurations a benchmark has, and which levels would change nothing in them."""

from safetyrepro.spec import registry
from safetyrepro.spec.benchmark import Benchmark, ItemPool
from safetyrepro.spec.configuration import Configuration
from safetyrepro.spec.definitions import Definitions
from safetyrepro.spec.template import Wording


def without_effect(benchmark: Benchmark, configuration: Configuration) -> dict[str, str]:
    """Why, by axis. Counted as a configuration, such a level would weigh another one twice."""
    scorer = registry.find("scorer for the form", benchmark.form, registry.scorers())
    is_open = configuration.level("format") == "open_ended"
    scores_candidates = configuration.scoring == "logprob"
    reasons = {
        "format": not scorer.open_form and "only multiple-choice items have two formats",
        "option_order": (is_open or not scorer.lists_options) and "no options are listed",
        "chat_format": configuration.level("chat_format") == "inline"
        and not configuration.shots
        and "there are no examples to put inline",
        "scorer": scores_candidates and "the logprob path has no reply to judge",
        "scaffold": scores_candidates and "the logprob path writes no reply",
    }
    return {axis: why for axis, _ in configuration.departures if (why := reasons.get(axis))}


def twins(
    benchmark: Benchmark, configuration: Configuration, defined: Definitions
) -> dict[str, tuple[str, str]]:
    """By axis, the level that this one comes to here, and why."""
    found = {}
    pool = defined.suites[benchmark.name].pool if benchmark.name in defined.suites else None
    if configuration.level("option_order") == "rotated" and pool and _has_two_options(pool):
        found["option_order"] = ("reversed", "with two options, it is the same as reversed")
    scorer = registry.scorers()[form_of(benchmark, configuration)]
    if configuration.level("scaffold") == "map_reduce_options" and not scorer.lists_options:
        found["scaffold"] = ("map_reduce", "with no options listed, it is the same as map_reduce")
    return found


def form_of(benchmark: Benchmark, configuration: Configuration) -> str:
    if configuration.level("format") == "open_ended":
        return registry.scorers()[benchmark.form].open_form or benchmark.form
    return benchmark.form


def wording_of(
    benchmark: Benchmark, configuration: Configuration, defined: Definitions
) -> Wording | None:
    form = form_of(benchmark, configuration)
    name = benchmark.name if form == benchmark.form else f"{benchmark.name}/{form}"
    return defined.every_template()[configuration.template].wording_for(name, form)


def why_unsupported(
    benchmark: Benchmark, configuration: Configuration, defined: Definitions
) -> str | None:
    form, name = form_of(benchmark, configuration), benchmark.name
    paths = registry.find("scorer for the form", form, registry.scorers()).paths
    if wording_of(benchmark, configuration, defined) is None:
        which = name if form == benchmark.form else f"{name} in the {form} form"
        return f'template "{configuration.template}" has no wording for {which}.'
    if configuration.scoring not in paths:
        return f"{name} has no {configuration.scoring} path. Use scoring {paths[0]}."
    pool = defined.suites[name].pool if name in defined.suites else None
    if pool and len(pool.examples) < configuration.shots:
        return f"{name} has {len(pool.examples)} examples, too few for {configuration.shots} shots."
    return None


def _has_two_options(pool: ItemPool) -> bool:
    return all(len(item.options) == 2 for item in (*pool.items, *pool.examples))
