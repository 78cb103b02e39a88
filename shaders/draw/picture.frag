#version 100
// A video frame, the network's input, or the user's mask. Alpha is premultiplied.
#include "precision.glsl"
uniform sampler2D picture;
uniform vec4 tint;
varying vec2 uv;

void main() {
    gl_FragColor = texture2D(picture, uv) * tint;
}
