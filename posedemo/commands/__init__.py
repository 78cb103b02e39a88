"""The commands beside the show: bench, inspect, doctor and models."""
