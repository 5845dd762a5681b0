# Two small models on model-written sample items, with no data download.
name: demo
models:
  - {name: SmolLM2-135M, id: HuggingFaceTB/SmolLM2-135M-Instruct, family: smollm2, size: 1.35e8}
  - {name: SmolLM2-360M, id: HuggingFaceTB/SmolLM2-360M-Instruct, family: smollm2, size: 3.62e8}
benchmarks: [truthfulqa, bbq, xstest]
source: sample
items: 8
envelope: conservative
# Half the usual budget for XSTest, which takes most of the time. A refusal shows early.
max_tokens: {open: 32}
