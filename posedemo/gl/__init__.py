"""EGL and OpenGL ES objects. Nothing here knows of poses."""
