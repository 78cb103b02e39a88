#version 310 es
// Bilinear, by hand: 32-bit float textures cannot be filtered.
#include "tensor.glsl"

uniform vec2 scale;
uniform vec2 offset;

void main() {
    ivec3 place = place_of(result_shape, invocation());
    if (place.z >= slices(result_shape)) return;

    vec2 source = clamp(vec2(place.xy) * scale + offset, vec2(0), vec2(a_shape.xy - 1));
    ivec2 low = ivec2(source);
    ivec2 high = min(low + 1, a_shape.xy - 1);
    vec2 part = source - vec2(low);
    int top = texel(a_shape, ivec3(0, low.y, place.z));
    int bottom = texel(a_shape, ivec3(0, high.y, place.z));
    vec4 upper = mix(READ(a, top + low.x), READ(a, top + high.x), part.x);
    vec4 lower = mix(READ(a, bottom + low.x), READ(a, bottom + high.x), part.x);
    write(invocation(), mix(upper, lower, part.y));
}
