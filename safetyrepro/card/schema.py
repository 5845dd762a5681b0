"""The card's JSON Schema. `python -m safetyrepro.card.schema` writes the shipped file anew."""

import json
from pathlib import Path

from safetyrepro.results.card_model import Card

SHIPPED = Path(__file__).with_name("card.schema.json")


def schema_text() -> str:
    schema = Card.model_json_schema(mode="serialization")
    draft = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(draft | schema, indent=1) + "\n"


if __name__ == "__main__":
    SHIPPED.write_text(schema_text(), encoding="utf-8")
