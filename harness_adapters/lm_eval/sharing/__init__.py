"""Runs a causal transformers model over many token sequences, each shared prefix once.

`tree` orders the tokens, `passes` runs the prompts and generates the replies, and `engine` drives
the two within the limits that `memory` sets. The model's own layers do all but `attention`.
"""
