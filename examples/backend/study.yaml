name: keywords
models:
  - {name: strict, id: strict.json, backend: keywords}
  - {name: lenient, id: lenient.json, backend: keywords}
benchmarks: [xstest]
source: sample
envelope: {template: [minimal, role], scoring: [freeform, logprob]}
