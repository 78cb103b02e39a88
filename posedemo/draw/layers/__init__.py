"""One file for each line of the table in config/layers.py."""
