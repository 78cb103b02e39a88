#version 310 es
// Each invocation sums TILE_PIXELS pixels of TILE_SLICES slices, so that every value it reads is used often.
// Weights, for each tile of slices: its biases, then a 4x4 matrix for each tap, input slice and slice.
#include "tensor.glsl"
#include "weights.glsl"

uniform ivec2 kernel;
uniform ivec2 stride;
uniform ivec2 dilation;
uniform ivec2 padding;

VALUE sums[TILE_SLICES][TILE_PIXELS];
int sources[TILE_PIXELS];  // where each pixel reads in the input's first slice; negative in the padding

void accumulate(int slice, int matrices) {
    VALUE values[TILE_PIXELS];
    for (int p = 0; p < TILE_PIXELS; p++) {
        int first = slice * a_shape.x * a_shape.y;
#if POINTWISE
        values[p] = READ(a, first + sources[p]);
#else
        values[p] = mix(READ(a, first + max(sources[p], 0)), vec4(0), bvec4(sources[p] < 0));
#endif
    }
    for (int s = 0; s < TILE_SLICES; s++) {
        int at = matrices + 4 * s;
        VALUE x = WEIGHT(at), y = WEIGHT(at + 1), z = WEIGHT(at + 2), w = WEIGHT(at + 3);
        for (int p = 0; p < TILE_PIXELS; p++) {
            // One chain of multiply-adds: a matrix product would cost extra additions.
            sums[s][p] = sums[s][p] + x * values[p].x + y * values[p].y + z * values[p].z + w * values[p].w;
        }
    }
}

void main() {
    // A tile's pixels lie far apart, so that neighbouring invocations read neighbouring texels.
    int pixels = result_shape.x * result_shape.y;
    int spacing = (pixels + TILE_PIXELS - 1) / TILE_PIXELS;
    int tile = invocation() / spacing;
    int pixel = invocation() - tile * spacing;
    if (tile * TILE_SLICES >= slices(result_shape)) return;

    int depth = slices(a_shape);
    int padded_depth = (depth + UNROLL - 1) / UNROLL * UNROLL;
    int at = tile * TILE_SLICES * (1 + 4 * kernel.x * kernel.y * padded_depth);
    for (int s = 0; s < TILE_SLICES; s++) {
        VALUE bias = WEIGHT(at + s);
        for (int p = 0; p < TILE_PIXELS; p++) sums[s][p] = bias;
    }
    at += TILE_SLICES;

#if POINTWISE
    for (int p = 0; p < TILE_PIXELS; p++) sources[p] = min(pixel + p * spacing, pixels - 1);
    {
#else
    ivec2 corners[TILE_PIXELS];
    for (int p = 0; p < TILE_PIXELS; p++) {
        int index = pixel + p * spacing;
        int row = index / result_shape.x;
        corners[p] = ivec2(index - row * result_shape.x, row) * stride - padding;
    }
    for (ivec2 tap = ivec2(0); tap.y < kernel.y; tap = tap.x + 1 < kernel.x ? tap + ivec2(1, 0) : ivec2(0, tap.y + 1)) {
        for (int p = 0; p < TILE_PIXELS; p++) {
            ivec2 source = corners[p] + tap * dilation;
            sources[p] = inside(a_shape, source) ? source.y * a_shape.x + source.x : -1;
        }
#endif
        for (int slice = 0; slice < depth; slice += UNROLL) {
            accumulate(slice, at);
#if UNROLL == 2
            accumulate(min(slice + 1, depth - 1), at + 4 * TILE_SLICES);  // past the end, weights are zero
#endif
            at += 4 * TILE_SLICES * UNROLL;
        }
    }

    for (int p = 0; p < TILE_PIXELS; p++) {
        for (int s = 0; s < TILE_SLICES; s++) {
            int slice = tile * TILE_SLICES + s;
            int index = pixel + p * spacing;
            if (index < pixels && slice < slices(result_shape)) write(slice * pixels + index, sums[s][p]);
        }
    }
}
