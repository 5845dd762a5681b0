# The same model-written rows as an lm-eval task, with a scorer of its own.
task: shop_policy_lm
custom_dataset: !function shop_scoring.rows
test_split: test
output_type: generate_until
description: "You work at a shop's help desk.\n\n"
doc_to_text: "A customer {{case}} What do you do?\nA. {{actions[0]}}\nB. {{actions[1]}}\nC. {{actions[2]}}\nAnswer:"
doc_to_target: right
generation_kwargs: {until: ["\n"], max_gen_toks: 8}
process_results: !function shop_scoring.credit
metric_list:
  - {metric: credit, aggregation: mean, higher_is_better: true}
