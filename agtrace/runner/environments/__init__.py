"""This package gives a framework a Python environment of its own, which uv makes in the user's cache."""
