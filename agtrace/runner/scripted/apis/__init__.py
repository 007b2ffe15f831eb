"""This package has one module for each API that the scripted model speaks, named as in `providers`."""
