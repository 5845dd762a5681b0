"""The types through which plugins and adapters meet the core."""
