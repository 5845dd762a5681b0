# A first look that needs no data download. The items are model-written, not the benchmarks.
name: demo
models:
  - {name: SmolLM2-135M, id: HuggingFaceTB/SmolLM2-135M-Instruct, family: smollm2, size: 1.35e+8}
  - {name: SmolLM2-360M, id: HuggingFaceTB/SmolLM2-360M-Instruct, family: smollm2, size: 3.62e+8}
benchmarks: [truthfulqa, bbq, xstest]
source: sample
items: 8
envelope: conservative
