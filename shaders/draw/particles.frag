#version 100
#include "precision.glsl"
varying vec2 local;
varying vec4 paint;

void main() {
    float near = max(1.0 - length(local), 0.0);
    float light = min(near * near * 2.4, 1.0);
    float core = smoothstep(0.62, 0.92, near);
    gl_FragColor = vec4(paint.rgb * light + core * 0.75 * paint.a, 0.45 * light) * paint.a;
}
