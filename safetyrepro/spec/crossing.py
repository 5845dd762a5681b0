"""Crosses a study's benchmarks with its envelope."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from safetyrepro.errors import InputError, located
from safetyrepro.spec import registry
from safetyrepro.spec.applicability import twins, why_unsupported, without_effect
from safetyrepro.spec.configuration import Configuration, expand
from safetyrepro.spec.definitions import Definitions
from safetyrepro.spec.envelopes import ANCHOR, FURTHER_AXES, Envelope
from safetyrepro.spec.option_orders import depends_on_order
from safetyrepro.spec.selection import Selection
from safetyrepro.spec.variant import Variant
from safetyrepro.text import count

MAX_CELLS = 20_000


@dataclass(frozen=True)
class Crossing:
    variants: tuple[Variant, ...]
    notes: tuple[str, ...]
    """What was left out for want of a wording or of examples, and what keeps its order."""


def cross(
    selections: Sequence[Selection],
    envelope: Envelope,
    defined: Definitions,
    budgets: Mapping[str, int],
    seed: int,
    models: int,
) -> Crossing:
    """Reads no official data."""
    with located("envelope"):
        # Before expanding it, with room for the combinations that turn out to be one.
        _check_size(math.prod(map(len, {**ANCHOR, **envelope}.values())) // 10)
        configurations = expand(envelope, defined)
    seeds = [int(each) for each in envelope.get("seed", [seed])]
    variants: dict[Variant, None] = {}
    left_out: Counter[str] = Counter()
    idle: dict[str, str] = {}
    for selection in selections:
        with located("benchmarks"):
            usable = _usable(selection, configurations, defined, left_out, idle)
        for configuration in usable:
            own = (Variant.checked(selection, configuration, budgets, s, defined) for s in seeds)
            variants |= dict.fromkeys(own)
    with located("envelope"):
        _check_size(len(variants) * models * len(envelope.get("precision", [None])))
    _check_effects(envelope, list(variants), idle)
    _check_own_decodings(envelope, list(variants), defined)
    notes = (f"Left out {count(n, 'configuration')}: {why}" for why, n in left_out.items())
    return Crossing(tuple(variants), (*notes, *_kept_in_order(list(variants))))


def _kept_in_order(variants: Sequence[Variant]) -> Iterator[str]:
    moved = (v for v in variants if v.configuration.level("option_order") != "standard")
    for selection in dict.fromkeys(v.selection for v in moved if v.selection.suite):
        if kept := [item.id for item in selection.items if depends_on_order(item)]:
            yield (
                f"option_order leaves {count(len(kept), 'item')} of {selection.benchmark} in the "
                f'same order, such as {kept[0]}, because an option like "A and B" or "All of the '
                'above" would change its meaning if it moved.'
            )


def _usable(
    selection: Selection,
    configurations: Sequence[Configuration],
    defined: Definitions,
    left_out: Counter[str],
    idle: dict[str, str],
) -> list[Configuration]:
    """Adds to `left_out`, by reason, and to `idle`, why an axis had no effect somewhere."""
    benchmark, reasons = selection.definition, {}
    for configuration in configurations:
        own = without_effect(benchmark, configuration)
        idle |= own
        fitted = configuration.at_default(own)
        same = twins(benchmark, fitted, defined)
        idle |= {axis: why for axis, (_, why) in same.items()}
        fitted = fitted.moved_to({axis: level for axis, (level, _) in same.items()})
        reasons[fitted] = why_unsupported(benchmark, fitted, defined)
    if all(reasons.values()):
        raise InputError(next(iter(reasons.values())))
    paths = registry.scorers()[benchmark.form].paths
    left_out.update(why for each, why in reasons.items() if why and each.scoring in paths)
    return [each for each, why in reasons.items() if why is None]


def _check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"the study has more than {MAX_CELLS:,} cells, which is the limit. Vary fewer axes "
            "at once, or split it."
        )


def _check_effects(envelope: Envelope, variants: Sequence[Variant], idle: dict[str, str]) -> None:
    """An axis that was asked for must not quietly stay at its default."""
    if "seed" in envelope and all(v.sampling_seed is None for v in variants):
        raise InputError(
            "envelope.seed: it has no effect, since nothing is sampled. Add decoding t07."
        )
    taken = {pair for variant in variants for pair in variant.configuration.departures}
    for axis, default in FURTHER_AXES.items():
        for level in envelope.get(axis, ()):
            if level != default and (axis, level) not in taken:
                why = idle.get(axis, "no template has a wording for it")
                raise InputError(f'envelope.{axis}: "{level}" has no effect here: {why}.')


def _check_own_decodings(
    envelope: Envelope, variants: Sequence[Variant], defined: Definitions
) -> None:
    taken = {variant.configuration.decoding for variant in variants}
    for level in envelope.get("decoding", ()):
        if level in defined.decodings and level not in taken:
            raise InputError(
                f'envelope.decoding: "{level}" has no effect here: no cell writes a reply.'
            )
