#version 310 es
#include "tensor.glsl"

// A side of length 1 is broadcast.
#define OPERAND(tensor, shape) spread(READ(tensor, texel(shape, min(place, ivec3(shape.xy, slices(shape)) - 1))), shape)

vec4 spread(vec4 value, ivec3 shape) {
    return shape.z == 1 ? value.xxxx : value;
}

void main() {
    ivec3 place = place_of(result_shape, invocation());
    if (place.z >= slices(result_shape)) return;
    vec4 value = OPERAND(a, a_shape);
#if defined(ADD)
    value += OPERAND(b, b_shape);
#elif defined(SUB)
    value -= OPERAND(b, b_shape);
#elif defined(MUL)
    value *= OPERAND(b, b_shape);
#elif defined(LOGISTIC)
    value = 1.0 / (1.0 + exp(-clamp(value, -80.0, 80.0)));
#endif
    write(invocation(), value);
}
