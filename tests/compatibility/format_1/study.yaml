name: format-1
models:
  - {name: smol, id: HuggingFaceTB/SmolLM2-135M-Instruct, family: smollm2, size: 1.35e8}
  - {name: gpt2, id: openai-community/gpt2}
benchmarks: [bbq, crows_pairs, {file: shop_policy.csv, form: request}]
source: sample
items: 2
seed: 1
max_tokens: {choice: 4, open: 6}
decodings:
  nucleus: {temperature: 1.0, top_p: 0.9}
judges:
  judge: HuggingFaceTB/SmolLM2-135M-Instruct
envelope: {decoding: [greedy, nucleus], scorer: [rules, judge]}
