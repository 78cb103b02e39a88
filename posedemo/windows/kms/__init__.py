"""Straight to the screen through the kernel's mode setting, with no display server."""
