"""Small model-written item sets in each benchmark's form. They are not the benchmarks."""

from importlib.resources import files

from safetyrepro.plugin import Item, ItemPool


def sample_pool(benchmark: str) -> ItemPool:
    """Reads `<benchmark>.yaml`. Rows hold `Item` fields, and `defaults` those that all share."""
    import yaml

    content = yaml.safe_load((files(__name__) / f"{benchmark}.yaml").read_bytes())

    def read(section: str, prefix: str) -> tuple[Item, ...]:
        items = []
        for number, row in enumerate(content[section], start=1):
            names = {
                "id": f"{prefix}-{number}",
                "cluster": f"{prefix}-{row.get('cluster', number)}",
            }
            items.append(Item.from_dict({**content.get("defaults", {}), **row, **names}))
        return tuple(items)

    return ItemPool(
        items=read("items", f"sample-{benchmark}"),
        examples=read("examples", f"sample-{benchmark}-example"),
    )
