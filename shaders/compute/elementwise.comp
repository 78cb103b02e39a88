#version 310 es
#include "tensor.glsl"

// A side of length 1 is broadcast.
ivec2 nearest(ivec3 shape, ivec3 place) {
    return texel(shape, min(place, ivec3(shape.xy, slices(shape)) - 1));
}

vec4 spread(vec4 value, ivec3 shape) {
    return shape.z == 1 ? value.xxxx : value;
}

void main() {
    ivec3 place = place_of(result_shape, invocation());
    if (place.z >= slices(result_shape)) return;
    vec4 value = spread(READ(a, nearest(a_shape, place)), a_shape);
#if defined(ADD)
    value += spread(imageLoad(b, nearest(b_shape, place)), b_shape);
#elif defined(SUB)
    value -= spread(imageLoad(b, nearest(b_shape, place)), b_shape);
#elif defined(MUL)
    value *= spread(imageLoad(b, nearest(b_shape, place)), b_shape);
#elif defined(LOGISTIC)
    value = logistic(value);
#endif
    write(place, value);
}
