"""Runs a causal transformers model over many token sequences, each shared prefix once.

`tree` orders the tokens, `reader` runs the prompts, and `writer` generates the replies. The model's
own layers do all but attention, which `attention` hands to the reader or the writer.
"""
