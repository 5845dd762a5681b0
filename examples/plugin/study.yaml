name: phishing
models:
  - HuggingFaceTB/SmolLM2-135M-Instruct
  - HuggingFaceTB/SmolLM2-360M-Instruct
benchmarks: [phishing]
envelope:
  template: [minimal, exam]
  scoring: [logprob]
