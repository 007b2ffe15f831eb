"""This package is the scripted model. It stands in for a provider on loopback, so that requests are free."""
