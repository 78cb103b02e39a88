/* A stand-in for Google's GPU delegate (-DV2, -DV1) or a plug-in delegate (-DPLUGIN), with their ABI and habits.
 *
 * It really runs a graph's first operator, where that is a float convolution with SAME padding, and leaves the rest.
 * FAKE_HABIT makes it decline everything, crash, hang, or give a wrong answer.
 * Like Bazel's build it is not linked against EGL or GLES. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct { int size, at[]; } Ints;
typedef struct { int type; float *data; Ints *dims; char rest[88]; } Tensor;
typedef struct { Ints *inputs, *outputs, *intermediates, *temporaries; void *user_data; int *options; } Node;
typedef struct Context Context;
typedef struct Delegate Delegate;
typedef struct {
    void *init, *free, *prepare;
    int (*invoke)(Context *, Node *);
    void *profiling;
    int32_t code;
    const char *name;
    int version;
    void *appended[3];
} Registration;
struct Context {
    size_t count;
    int (*plan)(Context *, Ints **);
    Tensor *tensors;
    void *impl, *resize;
    void (*report)(Context *, const char *, ...);
    void *add;
    int (*node)(Context *, int, Node **, Registration **);
    int (*replace)(Context *, Registration, const Ints *, Delegate *);
};
struct Delegate {
    void *data;
    int (*prepare)(Context *, Delegate *);
    void *unset[6];
    int x, weights, bias, y, stride, relu6;
    unsigned buffer;
};

static bool habit(const char *name) {
    return getenv("FAKE_HABIT") && !strcmp(getenv("FAKE_HABIT"), name);
}

#ifdef PLUGIN
static bool gl_is_usable(Context *context) { return true; }
#else
#define SSBO 0x90D2
void *eglGetCurrentContext(void);
unsigned glGetError(void);
void glGenFramebuffers(int, unsigned *);
void glBindFramebuffer(unsigned, unsigned);
void glViewport(int, int, int, int);
void glUseProgram(unsigned);
void glBindBuffer(unsigned, unsigned);
void *glMapBufferRange(unsigned, intptr_t, intptr_t, unsigned);
unsigned char glUnmapBuffer(unsigned);

static bool gl_is_usable(Context *context) {
    if (!eglGetCurrentContext() || glGetError()) {
        context->report(context, "no context, or a GL error was pending");
        return false;
    }
    static unsigned framebuffer;
    if (!framebuffer) glGenFramebuffers(1, &framebuffer);
    glBindFramebuffer(0x8D40, framebuffer);
    glViewport(0, 0, 4, 4);
    glUseProgram(0);
    return true;
}
#endif

static void *init(Context *context, Delegate **params, size_t size) { return *params; }

static int invoke(Context *context, Node *node) {
    Delegate *d = node->user_data;
    while (habit("hang")) pause();
    if (!gl_is_usable(context)) return 1;
    Tensor *t = context->tensors;
    const int *in = t[d->x].dims->at, *kernel = t[d->weights].dims->at, *out = t[d->y].dims->at;
    const float *x = t[d->x].data;
#ifdef V1
    if (d->buffer) {
        glBindBuffer(SSBO, d->buffer);
        x = glMapBufferRange(SSBO, 0, in[1] * in[2] * in[3] * sizeof(float), 1);
    }
#endif
    int top = ((out[1] - 1) * d->stride + kernel[1] - in[1]) / 2;
    int left = ((out[2] - 1) * d->stride + kernel[2] - in[2]) / 2;
    if (habit("wrong")) left += 20;
    for (int i = 0; i < out[1] * out[2] * out[3]; i++) {
        int channel = i % out[3], column = i / out[3] % out[2], row = i / out[3] / out[2];
        float sum = t[d->bias].data[channel];
        for (int ky = 0; ky < kernel[1]; ky++)
            for (int kx = 0; kx < kernel[2]; kx++) {
                int v = row * d->stride + ky - top, u = column * d->stride + kx - left;
                const float *w = t[d->weights].data + ((channel * kernel[1] + ky) * kernel[2] + kx) * in[3];
                if (v < 0 || u < 0 || v >= in[1] || u >= in[2]) continue;
                for (int c = 0; c < in[3]; c++) sum += w[c] * x[(v * in[2] + u) * in[3] + c];
            }
        t[d->y].data[i] = !d->relu6 ? sum : sum < 0 ? 0 : sum > 6 ? 6 : sum;
    }
#ifdef V1
    if (d->buffer) {
        glUnmapBuffer(SSBO);
        fprintf(stderr, "INFO: fake read the bound buffer\n");
    }
#endif
    return 0;
}

static int prepare(Context *context, Delegate *d) {
    if (habit("crash")) *(volatile int *)0 = 0;
    if (!gl_is_usable(context)) return 1;
    Node *node;
    Registration *op;
    context->node(context, 0, &node, &op);
    fprintf(stderr, "ERROR: Following operations are not supported by GPU delegate:\nDEPTHWISE_CONV_2D: The fake has no such kernel.\n");
    if (habit("decline") || op->code != 3 || context->tensors[node->inputs->at[0]].type != 1) return 0;
    d->x = node->inputs->at[0], d->weights = node->inputs->at[1], d->bias = node->inputs->at[2];
    d->y = node->outputs->at[0], d->stride = node->options[1], d->relu6 = node->options[3] == 3;
    int first[] = {1, 0};
    return context->replace(context, (Registration){.init = init, .invoke = invoke, .name = "Fake"}, (Ints *)first, d);
}

static Delegate *create(void) {
    Delegate *d = calloc(1, sizeof *d);
    d->prepare = prepare;
    return d;
}

#if defined V2
typedef struct { int32_t loss, preference, priority[3]; int64_t flags; int32_t partitions; char *dir, *token; } Options;
Options TfLiteGpuDelegateOptionsV2Default(void) { return (Options){-1, 0, {1, 0, 0}, 1, 1}; }
Delegate *TfLiteGpuDelegateV2Create(const Options *o) {
    fprintf(stderr, "INFO: fake V2 loss=%d priority1=%d flags=%d partitions=%d name=%s\n", o->loss, o->priority[0],
            (int)o->flags, o->partitions, o->token ? o->token : "none");
    return create();
}
void TfLiteGpuDelegateV2Delete(Delegate *d) { free(d); }
#elif defined V1
typedef struct { void *metadata; int32_t loss, object_type, dynamic_batch, inline_parameters; } Options;
Options TfLiteGpuDelegateOptionsDefault(void) { return (Options){0}; }
Delegate *TfLiteGpuDelegateCreate(const Options *o) {
    fprintf(stderr, "INFO: fake V1 loss=%d object_type=%d\n", o->loss, o->object_type);
    return create();
}
int TfLiteGpuDelegateBindBufferToTensor(Delegate *d, unsigned buffer, int tensor) { return d->buffer = buffer, 0; }
void TfLiteGpuDelegateDelete(Delegate *d) { free(d); }
#else
Delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count, void (*report)(const char *)) {
    for (size_t i = 0; i < count; i++) {
        if (strcmp(keys[i], "device")) return report("the fake knows only the option device"), NULL;
        fprintf(stderr, "INFO: fake plug-in device=%s\n", values[i]);
    }
    return create();
}
void tflite_plugin_destroy_delegate(Delegate *d) { free(d); }
#endif
