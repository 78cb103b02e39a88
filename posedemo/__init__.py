"""Real-time pose estimation on a Linux board."""
