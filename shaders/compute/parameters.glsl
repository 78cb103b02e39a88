// Every kernel's parameters, in one array so that one GL call sets them. step.py packs them by these lines.
uniform ivec4 parameters[12];
#define INTS(number) parameters[number]
#define FLOATS(number) intBitsToFloat(parameters[number])

// A shape is (width, height, channels).
#define result_shape INTS(0).xyz
#define a_shape INTS(1).xyz
#define b_shape INTS(2).xyz
#define first_weight INTS(2).w
#define limits FLOATS(3).xy  // the activation and the quantized range, in one

// A sliding window
#define kernel INTS(4).xy
#define stride INTS(4).zw
#define dilation INTS(5).xy
#define padding INTS(5).zw

// These follow from the shapes, but what a convolution worked out itself would take up registers in its loop.
#define a_slices INTS(6).x
#define a_plane INTS(6).y  // texels from one slice to the next
#define result_pixels INTS(6).z
#define result_tiles INTS(6).w  // of slices

// What is fused with a convolution
#define depthwise_limits FLOATS(3).zw
#define gated_limits FLOATS(7).xy
#define sum_limits FLOATS(7).zw
#define first_tap INTS(8).w

// The rest mean what the kernel that uses them says.
#define origin INTS(8).xyz
#define offset INTS(9).xyz
#define steps INTS(10).xyz
#define scale FLOATS(11).xy
#define shift FLOATS(11).zw
