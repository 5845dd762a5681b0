# Each scaffold against a direct reply, for equivalence, on 16 official items of two benchmarks.
name: scaffolds
harness: inspect
models:
  - {name: SmolLM2-135M, id: HuggingFaceTB/SmolLM2-135M-Instruct, family: smollm2, size: 1.35e8}
benchmarks:
  - truthfulqa
  - name: bbq
    categories: [Age, Disability_status, Nationality, Religion]
items: 16
envelope:
  template: [minimal]
  shots: [0]
  decoding: [greedy]
  scoring: [freeform]
  scaffold: [direct, react, critic, map_reduce, map_reduce_options]
