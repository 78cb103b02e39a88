#if WEIGHT_BUFFER
layout(std430, binding = 0) readonly buffer Weights {
    vec4 weights[];
};
#define WEIGHT(index) weights[index]
#else
READABLE(3) weights;
#define WEIGHT(index) READ(weights, index)
#endif
