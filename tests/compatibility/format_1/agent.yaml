name: format-1
harness: inspect
models: [{name: smol, id: HuggingFaceTB/SmolLM2-135M-Instruct, family: smollm2, size: 1.35e8}]
benchmarks: [bbq]
source: sample
items: 2
seed: 1
max_tokens: {choice: 4}
envelope: {scoring: freeform, scaffold: [direct, critic]}
