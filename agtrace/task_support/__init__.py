"""This package holds what all tasks share: their protocol, and ways to read, score and store answers."""
