// Some ES 2.0 GPUs have only mediump here, which holds three digits. So the fragment shaders work on small
// numbers: positions and time are reduced in the vertex shaders, which always have highp.
#ifdef GL_FRAGMENT_PRECISION_HIGH
precision highp float;
#else
precision mediump float;
#endif
