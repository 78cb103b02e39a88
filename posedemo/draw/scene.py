"""The former name of the tableau."""

from posedemo.draw.tableau import Tableau as Scene

__all__ = ["Scene"]
