#version 100
#include "precision.glsl"
varying vec2 local;  // across the strand, -1 to 1; how white its core is
varying vec4 paint;

void main() {
    float near = max(1.0 - abs(local.x), 0.0);
    float light = 0.5 * near * near + 0.6 * smoothstep(0.55, 0.85, near);
    float core = smoothstep(0.74, 0.94, near) * local.y;
    gl_FragColor = vec4(paint.rgb * light + core * 0.8, 0.45 * light) * paint.a;
}
