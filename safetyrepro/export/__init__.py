"""Results as CSV, Parquet, a bundle or Every Eval Ever files."""
