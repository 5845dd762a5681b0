"""Results as CSV, Parquet and Every Eval Ever files."""
