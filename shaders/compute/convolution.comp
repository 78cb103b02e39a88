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

// Adds one input slice, whose first texel is `first`.
void accumulate(int first, int matrices) {
    VALUE values[TILE_PIXELS];
    for (int p = 0; p < TILE_PIXELS; p++) {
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
    int pixels = KEPT(result_shape.x * result_shape.y);
    int result_slices = KEPT(slices(result_shape));
    ivec3 source_shape = KEPT(a_shape);
    int plane = source_shape.x * source_shape.y;
    vec2 bounds = limits + float(KEPT(0));

    // LANES neighbouring invocations read neighbouring texels. The next ones take the same pixels for other
    // slices, while those are still in the cache.
    int tiles = (result_slices + TILE_SLICES - 1) / TILE_SLICES;
    int run = invocation() / LANES / tiles;
    int tile = invocation() / LANES - run * tiles;
    int pixel = run * LANES * TILE_PIXELS + (invocation() & (LANES - 1));
    if (pixel >= pixels) return;

    int depth = slices(source_shape);
    int padded_depth = (depth + UNROLL - 1) / UNROLL * UNROLL;
    int at = tile * TILE_SLICES * (1 + 4 * kernel.x * kernel.y * padded_depth);
    for (int s = 0; s < TILE_SLICES; s++) {
        VALUE bias = WEIGHT(at + s);
        for (int p = 0; p < TILE_PIXELS; p++) sums[s][p] = bias;
    }
    at += TILE_SLICES;

#if POINTWISE
    for (int p = 0; p < TILE_PIXELS; p++) sources[p] = min(pixel + p * LANES, pixels - 1);
    {
#else
    ivec2 corners[TILE_PIXELS];
    for (int p = 0; p < TILE_PIXELS; p++) {
        int index = pixel + p * LANES;
        int row = index / result_shape.x;
        corners[p] = ivec2(index - row * result_shape.x, row) * stride - padding;
    }
    for (int number = 0; number < kernel.x * kernel.y; number++) {
        ivec2 tap = ivec2(number % kernel.x, number / kernel.x) * dilation;
        for (int p = 0; p < TILE_PIXELS; p++) {
            ivec2 source = corners[p] + tap;
            sources[p] = inside(source_shape, source) ? source.y * source_shape.x + source.x : -1;
        }
#endif
        for (int slice = 0; slice < depth; slice += UNROLL) {
            accumulate(slice * plane, at);
#if UNROLL == 2
            accumulate(min(slice + 1, depth - 1) * plane, at + 4 * TILE_SLICES);  // past the end, weights are zero
#endif
            at += 4 * TILE_SLICES * UNROLL;
        }
    }

    for (int p = 0; p < TILE_PIXELS; p++) {
        for (int s = 0; s < TILE_SLICES; s++) {
            int slice = tile * TILE_SLICES + s;
            int index = pixel + p * LANES;
            if (index < pixels && slice < result_slices) write(slice * pixels + index, sums[s][p], bounds);
        }
    }
}
