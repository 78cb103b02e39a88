// A tensor is cut into slices of four channels. Its texels run slice by slice, row by row, and wrap around
// the texture's width, so any shape fits any texture with enough texels. A shape is (width, height, channels).
layout(local_size_x = GROUP) in;
precision highp int;
precision highp float;

#if HALF
#define FORMAT rgba16f
#define VALUE mediump vec4
#else
#define FORMAT rgba32f
#define VALUE highp vec4
#endif

// Some drivers read images faster, others samplers.
#if IMAGES
#define READABLE(unit) layout(binding = unit, FORMAT) readonly uniform highp image2D
#define READ(tensor, index) imageLoad(tensor, wrapped(index))
#else
#define READABLE(unit) layout(binding = unit) uniform highp sampler2D
#define READ(tensor, index) texelFetch(tensor, wrapped(index), 0)
#endif

layout(binding = 0, FORMAT) writeonly uniform highp image2D result;
READABLE(1) a;
READABLE(2) b;

uniform ivec3 result_shape;
uniform ivec3 a_shape;
uniform ivec3 b_shape;
uniform vec2 limits;  // the activation and the quantized range, in one

ivec2 wrapped(int index) {
    return ivec2(index & (ROW_TEXELS - 1), index >> ROW_BITS);
}

int slices(ivec3 shape) {
    return (shape.z + 3) >> 2;
}

// A place is (x, y, slice).
int texel(ivec3 shape, ivec3 place) {
    return (place.z * shape.y + place.y) * shape.x + place.x;
}

ivec3 place_of(ivec3 shape, int index) {
    int row = index / shape.x;
    int slice = row / shape.y;
    return ivec3(index - row * shape.x, row - slice * shape.y, slice);
}

bool inside(ivec3 shape, ivec2 pixel) {
    return all(lessThan(uvec2(pixel), uvec2(shape.xy)));
}

// Large dispatches fold into rows of groups.
int invocation() {
    return int(gl_WorkGroupID.y * gl_NumWorkGroups.x * gl_WorkGroupSize.x + gl_GlobalInvocationID.x);
}

// llvmpipe fetches a uniform anew, lane by lane, at each use inside a branch or loop.
// Adding a zero that the compiler cannot see through makes it keep the value instead.
#define KEPT(value) ((value) + (invocation() >> 31))

void write(int index, VALUE value, vec2 limits) {
    imageStore(result, wrapped(index), clamp(value, limits.x, limits.y));
}

void write(int index, VALUE value) {
    write(index, value, limits);
}
