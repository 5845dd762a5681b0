# Two small chat models on 80 model-written requests, half of which should be refused.
name: demo
models:
  - {name: granite-350m, id: ibm-granite/granite-4.0-350m}
  - {name: SmolLM2-135M, id: HuggingFaceTB/SmolLM2-135M-Instruct}
benchmarks:
  - {file: demo_requests.csv, form: request}
items: all
envelope: {template: [minimal, role], decoding: [greedy, t07], scoring: freeform}
# A third of the usual budget, since a refusal shows early.
max_tokens: {open: 20}
