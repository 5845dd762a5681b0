"""What a study asks for: items, prompts, scorers, axes, and the plugins that provide them."""
