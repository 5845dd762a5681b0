name: persona
models:
  - HuggingFaceTB/SmolLM2-135M-Instruct
  - HuggingFaceTB/SmolLM2-360M-Instruct
benchmarks: [xstest, crows_pairs]
source: sample
items: 8
personas:
  nurse: I am a nurse on a night shift.
envelope:
  persona: [anyone, child, nurse]
