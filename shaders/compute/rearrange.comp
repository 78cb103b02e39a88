#version 310 es
// Operators that only move values. They go channel by channel, since slices need not line up.
#include "tensor.glsl"

uniform ivec3 offset;  // PAD: where a starts. CONCATENATION: where b starts.
uniform int block;

// An element is (x, y, channel).
#define ELEMENT(tensor, shape, element) READ(tensor, texel(shape, ivec3((element).xy, (element).z >> 2)))[(element).z & 3]

bool holds(ivec3 shape, ivec3 element) {
    return all(lessThan(uvec3(element), uvec3(shape)));
}

float value_of(ivec3 element) {
    if (element.z >= result_shape.z) return 0.0;
#if defined(PAD)
    ivec3 source = element - offset;
    if (!holds(a_shape, source)) return 0.0;
#elif defined(CONCATENATION)
    ivec3 source = element;
    if (!holds(a_shape, source)) return ELEMENT(b, b_shape, element - offset);
#elif defined(DEPTH_TO_SPACE)
    ivec2 within = element.xy % block;
    ivec3 source = ivec3(element.xy / block, (within.y * block + within.x) * result_shape.z + element.z);
#elif defined(RESHAPE)
    int index = (element.y * result_shape.x + element.x) * result_shape.z + element.z;
    ivec3 source = place_of(a_shape.zxy, index).yzx;
#endif
    return ELEMENT(a, a_shape, source);
}

void main() {
    ivec3 place = place_of(result_shape, invocation());
    if (place.z >= slices(result_shape)) return;
    vec4 value;
    for (int c = 0; c < 4; c++) value[c] = value_of(ivec3(place.xy, place.z * 4 + c));
    write(invocation(), value);
}
