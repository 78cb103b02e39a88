#version 310 es
// Letterboxes or crops the frame, and normalises it, into a network's input tensor.
#include "tensor.glsl"

layout(binding = 3) uniform highp sampler2D frame;
uniform vec2 frame_size;
uniform vec2 taken_from, taken_to;  // the part of the frame that counts
uniform mat3 to_frame;
uniform vec2 range;  // what black and white become
uniform float beyond;  // the grey beyond the frame
uniform bool smear;  // or its edge goes on in place of that

#ifdef TO_BUFFER
layout(std430, binding = 1) writeonly buffer Packed {
    float values[];
};
#endif

void main() {
    ivec3 place = place_of(result_shape, invocation());
    if (place.z > 0) return;

    vec2 pixel = (to_frame * vec3(vec2(place.xy) + 0.5, 1)).xy;
    vec2 covered = smear ? vec2(1) : clamp(min(pixel - taken_from, taken_to - pixel) + 0.5, 0.0, 1.0);
    vec2 nearest = clamp(pixel, taken_from + 0.5, taken_to - 0.5);
    vec3 colour = mix(vec3(beyond), textureLod(frame, nearest / frame_size, 0.0).rgb, covered.x * covered.y);
    vec3 value = range.x + colour * (range.y - range.x);
#ifdef TO_BUFFER
    for (int c = 0; c < 3; c++) values[invocation() * 3 + c] = value[c];
#else
    write(place, vec4(value, 0));
#endif
}
