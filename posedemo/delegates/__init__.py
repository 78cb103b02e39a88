"""The ways to run a graph. Each gives a Backend, which opens a Session for each stage of a network."""
