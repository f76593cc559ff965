"""The sections that describe a result, and their renderers."""
