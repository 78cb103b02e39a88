#version 100
#include "precision.glsl"
uniform sampler2D atlas;
varying vec2 uv;
varying vec4 paint;

void main() {
    gl_FragColor = paint * texture2D(atlas, uv).r;
}
