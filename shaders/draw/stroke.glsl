varying vec4 local;
varying vec2 style;
varying vec4 paint;

// Pixels from the stroke's middle line. The scaling keeps the squares within mediump's range.
float from_middle() {
    vec2 offset = vec2(max(max(local.x, local.y), 0.0), local.z);
    return abs(length(offset / 16.0) * 16.0 - style.x);
}
