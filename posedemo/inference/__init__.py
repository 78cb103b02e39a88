"""A model on a delegate: choosing the delegate, checking it, and running frames through it."""
