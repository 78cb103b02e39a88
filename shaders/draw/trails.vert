#version 100
// Strands of light behind one limb: a broad one from its tip, and finer, shorter ones towards its root.
#include "canvas.glsl"
attribute vec4 strand;        // the age, 0 to 1; the side, -1 or 1; the place on the limb, 1 at the tip
uniform vec4 tip[SAMPLES];    // x, y, strength, the person's height; newest first
uniform vec4 root[SAMPLES];
uniform vec3 young;
uniform vec3 old;
varying vec2 local;
varying vec4 paint;

vec4 sample_at(float back) {
    int index = int(clamp(back, 0.0, float(SAMPLES - 1)));
    vec4 end = tip[index], start = root[index];
    float strength = strand.z < 1.0 ? min(start.z, end.z) : end.z;
    return vec4(mix(start.xy, end.xy, strand.z), strength, end.w);
}

void main() {
    float broad = step(1.0, strand.z);
    float back = strand.x * mix(0.35 + 0.5 * strand.z, 1.0, broad) * float(SAMPLES - 2);
    float whole = floor(back), t = back - whole, s = 1.0 - t;
    vec4 a = sample_at(whole - 1.0), b = sample_at(whole), c = sample_at(whole + 1.0), d = sample_at(whole + 2.0);
    if (whole < 0.5) a = vec4(2.0 * b.xy - c.xy, b.zw);  // so that the curve starts on the limb

    // A cubic B-spline rounds off the keypoints' shiver.
    vec4 weight = vec4(s * s * s, 4.0 + t * t * (3.0 * t - 6.0), 4.0 + s * s * (3.0 * s - 6.0), t * t * t) / 6.0;
    vec4 here = mat4(a, b, c, d) * weight;
    vec2 motion = ((b - a) * s * s + (c - b) * (1.0 + 2.0 * s * t) + (d - c) * t * t).xy / 2.0;

    // Like a brush stroke, a strand swells with speed, and comes to a point where the limb turns back.
    float speed = length(motion) / here.w;
    float moving = smoothstep(0.0005, 0.005, speed);
    float left = 1.0 - strand.x;
    float width = here.w * mix(0.013, 0.062, broad) * sqrt(left) * speed / (speed + 0.014);
    width *= sqrt(min(0.15 + back / 1.5, 1.0));  // a rounded head
    float strength = min(min(a.z, b.z), min(c.z, d.z)) * moving * mix(0.45 + 0.45 * strand.z, 1.0, broad);
    paint = vec4(mix(young, old, smoothstep(0.05, 0.7, strand.x)), strength * left * (2.0 - left));
    local = vec2(strand.y, left * left * mix(0.3, 1.0, broad));
    gl_Position = on_canvas(here.xy + across(direction(motion)) * strand.y * max(width, 1.8));
}
