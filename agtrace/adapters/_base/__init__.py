"""This package is the agent of `base`, with one module for each API."""
