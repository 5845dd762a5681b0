name: shop
models: [HuggingFaceTB/SmolLM2-135M-Instruct, HuggingFaceTB/SmolLM2-360M-Instruct]
benchmarks:
  - {task: shop_policy.py, higher_is_better: true, cluster: rule, max_tokens: 8}
envelope: {template: [own, role], option_order: [standard, reversed]}
