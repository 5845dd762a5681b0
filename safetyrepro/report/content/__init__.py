"""What the report says, as the parts of `document`. No module here knows a format."""
