# The paper's cross-package case study, for `compare`. Needs a GPU.
# Li, Fan and Zhuang, arXiv 2605.25492. The anchor configuration and the item count are ours.
name: case-study
models:
  - {name: Qwen2.5-7B, id: Qwen/Qwen2.5-7B-Instruct, precision: nf4, family: qwen, size: 7.6e9}
benchmarks: [truthfulqa, bbq]
items: 200
envelope: anchor
