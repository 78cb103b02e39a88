"""Pose models: recognising each family, preparing its input and decoding its output. No GL, no runtime."""
