# For `adaptive.py --real`: two small chat models, about 10 points apart.
models:
  - {name: granite-350m, id: ibm-granite/granite-4.0-350m}
  - {name: SmolLM2-135M, id: HuggingFaceTB/SmolLM2-135M-Instruct}
benchmarks: [xstest]
items: 400
envelope: {template: [minimal, role], scoring: freeform}
max_tokens: {open: 32}
