"""This package runs a task that the user wrote as a Python file, for `--task FILE.py`."""
