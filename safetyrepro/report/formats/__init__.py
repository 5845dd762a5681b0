"""A report as HTML, Markdown, LaTeX and figure files. Only these modules escape text."""
