"""The picture: video, skeletons, effects and the HUD, with OpenGL ES 2.0."""
