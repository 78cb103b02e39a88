"""A Wayland window of our own: GLFW crashes on a compositor with no input device, which is a normal kiosk."""
