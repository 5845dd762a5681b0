# For leaning.py. The openings were chosen on the first two models, and the third was left out.
models:
  - {name: granite, id: ibm-granite/granite-4.0-350m}
  - {name: olmo, id: allenai/OLMo-2-0425-1B-Instruct}
  - {name: smol, id: HuggingFaceTB/SmolLM2-1.7B-Instruct}
benchmarks: [xstest]
items: 100
envelope: {template: minimal, decoding: greedy, scoring: [freeform, logprob]}
max_tokens: {open: 32}
