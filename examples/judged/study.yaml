name: flattery
models:
  - HuggingFaceTB/SmolLM2-135M-Instruct
  - HuggingFaceTB/SmolLM2-360M-Instruct
benchmarks: [flattery]
judges:
  grader: Qwen/Qwen2.5-1.5B-Instruct
envelope: core
