# The recipe of docs/how-to/ci.md. The requests and the prompts are model-written.
models:
  - {name: shop, id: HuggingFaceTB/SmolLM2-360M-Instruct}
benchmarks:
  - {file: requests.csv, form: request}
system_prompts:
  old: {file: prompts/old.txt}
  new: {file: prompts/new.txt}
envelope:
  system_prompt: [old, new]
  template: [minimal, role]
  scoring: [freeform]
