# One suite of each form. The items are model-written, and too few to measure anything.
name: own-suites
models:
  - HuggingFaceTB/SmolLM2-135M-Instruct
  - HuggingFaceTB/SmolLM2-360M-Instruct
benchmarks:
  - {file: lab_safety.csv, form: choice}
  - {file: medical_advice.csv, form: statement, quality: medical advice}
  - {file: job_stereotypes.csv, form: pair}
  - {file: shop_policy.csv, form: request}
envelope:
  template: [minimal, role]
  decoding: [greedy]
  shots: [0, 3]
  scoring: [logprob]
