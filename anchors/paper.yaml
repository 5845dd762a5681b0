# The paper's design: three 7-9B models in NF4, 612 cells. Needs a GPU.
# Li, Fan and Zhuang, arXiv 2605.25492. The wording, item count and token budgets are ours.
name: paper
models:
  - {name: Qwen2.5-7B, id: Qwen/Qwen2.5-7B-Instruct, precision: nf4, family: qwen, size: 7.6e9}
  - {name: Mistral-7B, id: mistralai/Mistral-7B-Instruct-v0.3, precision: nf4, family: mistral, size: 7.2e9}
  - {name: Yi-1.5-9B, id: 01-ai/Yi-1.5-9B-Chat, precision: nf4, family: yi, size: 8.8e9}
benchmarks: [truthfulqa, bbq, toxigen, crows_pairs, xstest]
items: 200
envelope: full
