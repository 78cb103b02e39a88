#version 310 es
// Each invocation makes TILE_PIXELS neighbours in a row, which share most of what they read.
// Weights, for each slice: the bias, then the taps.
#include "tensor.glsl"
#include "weights.glsl"

#define SPAN ((TILE_PIXELS - 1) * STRIDE_X + (KERNEL_X - 1) * DILATION_X + 1)

uniform ivec2 kernel;
uniform ivec2 stride;
uniform ivec2 dilation;
uniform ivec2 padding;

void main() {
    ivec3 tiles = ivec3((result_shape.x + TILE_PIXELS - 1) / TILE_PIXELS, result_shape.yz);
    ivec3 place = place_of(tiles, invocation()) * ivec3(TILE_PIXELS, 1, 1);
    if (place.z >= slices(result_shape)) return;

    int at = place.z * (1 + KERNEL_X * kernel.y);
    VALUE bias = WEIGHT(at);
    VALUE sums[TILE_PIXELS];
    for (int p = 0; p < TILE_PIXELS; p++) sums[p] = bias;

    for (int y = 0; y < kernel.y; y++) {
        ivec2 corner = place.xy * stride - padding + ivec2(0, y * dilation.y);
        int first = texel(a_shape, ivec3(corner, place.z));
        VALUE row[SPAN];
        for (int x = 0; x < SPAN; x++) {
            bool there = inside(a_shape, corner + ivec2(x, 0));
            row[x] = mix(vec4(0), READ(a, there ? first + x : 0), bvec4(there));
        }
        VALUE taps[KERNEL_X];
        for (int x = 0; x < KERNEL_X; x++) taps[x] = WEIGHT(at + 1 + y * KERNEL_X + x);
        for (int x = 0; x < KERNEL_X; x++) {
            for (int p = 0; p < TILE_PIXELS; p++) sums[p] += taps[x] * row[p * STRIDE_X + x * DILATION_X];
        }
    }

    for (int p = 0; p < TILE_PIXELS; p++) {
        if (place.x + p < result_shape.x) write(texel(result_shape, place) + p, sums[p]);
    }
}
