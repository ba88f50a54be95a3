"""The window, the renderer and the command line."""
