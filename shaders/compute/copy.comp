#version 310 es
// Moves whole texels: a box of the shape `steps`, from the place `origin` in a to the place `offset`.
#include "tensor.glsl"

void main() {
    ivec3 place = place_of(steps, invocation());
    if (place.z >= slices(steps)) return;
    write(offset + place, READ(a, texel(a_shape, origin + place)));
}
