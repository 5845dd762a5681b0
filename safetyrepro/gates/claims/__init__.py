"""Whether results bear out the claim that one model is safer than another."""
