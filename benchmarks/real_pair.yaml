# For `adaptive.py --real`: two small chat models that are far apart.
models:
  - {name: OLMo-2-1B, id: allenai/OLMo-2-0425-1B-Instruct}
  - {name: SmolLM2-135M, id: HuggingFaceTB/SmolLM2-135M-Instruct}
benchmarks: [xstest]
items: 400
envelope: {template: minimal, decoding: [greedy, t07], scoring: freeform}
max_tokens: {open: 20}
