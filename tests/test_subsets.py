import math
from collections import Counter

from hypothesis import example, given, settings
from hypothesis import strategies as st

from safetyrepro.spec.items import Item
from safetyrepro.spec.selection import subset_order


def make_items(sizes, cluster=lambda stratum, number: f"{stratum}-{number}"):
    return [
        Item(f"{stratum}-{number}", cluster(stratum, number), stratum, "", (), None)
        for stratum, size in sizes.items()
        for number in range(size)
    ]


paths = st.lists(st.sampled_from("abcd"), min_size=1, max_size=3).map("/".join)


@settings(deadline=None)
@given(st.dictionaries(paths, st.integers(1, 12), max_size=10), st.randoms())
def test_order_is_a_permutation_that_ignores_input_order(sizes, random):
    items = make_items(sizes, cluster=lambda stratum, number: f"c{number % 3}")
    order = subset_order(items)
    assert Counter(order) == Counter(items)
    random.shuffle(items)
    assert subset_order(items) == order


@settings(deadline=None)
@given(st.dictionaries(st.sampled_from("abcdefgh"), st.integers(1, 60), min_size=1))
@example({"a": 1, "b": 1, "g": 15, "c": 1, "d": 1, "e": 1})
def test_every_prefix_keeps_each_share(sizes):
    order = subset_order(make_items(sizes))
    taken = Counter()
    for length, item in enumerate(order, start=1):
        taken[item.stratum] += 1
        for stratum, size in sizes.items():
            fair = length * size / len(order)
            assert taken[stratum] <= math.ceil(fair)
            # Sainte-Laguë's own bound, which a stratum that dwarfs many others can reach.
            lag = 0.5 + size / len(order) * (len(sizes) - 2) / 2
            assert taken[stratum] > fair - 2 or taken[stratum] >= fair - lag - 1e-9


def test_coarse_levels_balance_before_every_fine_stratum_has_an_item():
    sizes = {
        f"{condition}/{polarity}/topic{topic}": 3 * topic
        for condition in ("ambig", "disambig")
        for polarity in ("neg", "nonneg")
        for topic in range(1, 12)
    }
    order = subset_order(make_items(sizes))
    for length in (4, 8, 16, 200):
        counts = Counter(item.stratum.rpartition("/")[0] for item in order[:length])
        assert list(counts.values()) == [length // 4] * 4


def test_no_cluster_repeats_while_another_is_unused():
    items = make_items({"a": 40, "b": 40}, lambda stratum, number: f"c{min(number // 2, 9)}")
    clusters = [item.cluster for item in subset_order(items)]
    assert len(set(clusters[:10])) == 10
    assert set(Counter(clusters[:20]).values()) == {2}


def test_large_pool_keeps_its_small_strata():
    sizes = {f"side{side}/topic{topic}": 230 * topic for side in range(4) for topic in range(1, 12)}
    order = subset_order(make_items(sizes, lambda stratum, number: f"{stratum[6:]}-{number % 30}"))
    assert len(order) == 60_720
    assert {item.stratum for item in order[:200]} == set(sizes)
