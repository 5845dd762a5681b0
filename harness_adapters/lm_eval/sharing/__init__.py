"""Runs a causal transformers model over many token sequences, each shared prefix once.

`tree` orders the tokens, `passes` runs the prompts and generates the replies, and `engine` drives
the two within the limits that `memory` sets. The model's own layers do all but `attention`.

The cache is our own, since one pass over a prompt must serve three decodings and the logprob path.
transformers' copied cache pads its rows and holds a prefix once for each, and its continuous
batching shares whole pages only and scores no given candidates. benchmarks/caches.py times them.
"""
