"""The built-in delegate: a TFLite delegate that runs graphs as OpenGL ES 3.1 compute shaders."""
