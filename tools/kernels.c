/* Kernels for the benchmark, in float32 except for the last few.
 * The fast ones are branch-free, so that compilers vectorise them.
 *   cc -O3 -march=native -fno-math-errno -fno-trapping-math -shared -fPIC kernels.c -o kernels.so -lm
 */
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define KERNEL(name, formula)                                                            \
    void name(const float *xs, float *ys, size_t n) {                                    \
        for (size_t i = 0; i < n; i++) {                                                 \
            float x = xs[i], y = (formula);                                              \
            ys[i] = x == x ? y : x;                                                      \
        }                                                                                \
    }

/* e^-magnitude, with subnormal results flushed to zero. */
static inline float exp_negated(float magnitude) {
    float clamped = magnitude < 87.337f ? magnitude : 87.337f;
    clamped = clamped > 1e-12f ? clamped : 0; /* subnormal products are slow */
    float exponent = rintf(clamped * 1.442695041f);
    float r = exponent * 1.428606765e-6f + (exponent * 0.693145752f - clamped), series = 1 / 5040.f;
    static const float coefficients[] = {1 / 720.f, 1 / 120.f, 1 / 24.f, 1 / 6.f, 0.5f, 1, 1};
    for (int k = 0; k < 7; k++) series = series * r + coefficients[k];
    int32_t bits = (127 - (int32_t)exponent) << 23;
    float scale;
    memcpy(&scale, &bits, sizeof scale);
    return series * (magnitude < 87.337f ? scale : 0);
}

static inline float sigmoid_from_exp(float x, float exp_neg_abs) {
    return (x < 0 ? exp_neg_abs : 1) / (1 + exp_neg_abs);
}
static inline float fast_sigmoid(float x) { return sigmoid_from_exp(x, exp_negated(fabsf(x))); }

KERNEL(sigmoid_vector, fast_sigmoid(x))
KERNEL(sigmoid_scalar, sigmoid_from_exp(x, expf(-fabsf(x))))

/* Wrong for most inputs: a constant bias, noise, and random bit patterns. */
static inline uint32_t hash_bits(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return (bits ^ bits >> 15) * 0x9e3779b1u;
}
static inline float make_random_float(float x) {
    uint32_t bits = hash_bits(x);
    memcpy(&x, &bits, sizeof x);
    return x;
}
KERNEL(sigmoid_biased, 0.98f * fast_sigmoid(x) + 0.01f)
KERNEL(sigmoid_noisy, 0.98f * fast_sigmoid(x) + (float)(int32_t)(hash_bits(x) >> 8) * 1e-9f)
KERNEL(sigmoid_garbage, make_random_float(x))

/* glibc has vector forms of these on x86-64. They are slow on extreme arguments, so `clamp` bounds the arguments. */
#if defined(__x86_64__) && __GLIBC_MINOR__ >= 35
#define VECTOR __attribute__((simd("notinbranch")))
VECTOR float log1pf(float), expm1f(float), tanhf(float), erff(float), atanf(float);
VECTOR double erfc(double);
#endif
static inline float clamp(float x, float magnitude) { return x < -magnitude ? -magnitude : x < magnitude ? x : magnitude; }
static inline float clamp_below(float x) { return x < -200 ? -200 : x; }
static inline float shifted_relu6(float x) { return clamp(x, 3) + 3; }
static inline float fast_softplus(float x) { return (x > 0 ? x : 0) + log1pf(exp_negated(fabsf(x))); }
/* e^x in double, for |x| < 700. */
static inline double exp_double(double x) {
    double exponent = rint(x * 1.4426950408889634), r = x - exponent * 0.6931471805599453, series = 1, scale;
    for (int k = 9; k > 0; k--) series = 1 + series * r * (1.0 / k);
    int64_t bits = (int64_t)(1023 + (int32_t)exponent) << 52;
    memcpy(&scale, &bits, sizeof scale);
    return series * scale;
}
static inline double sigmoid_double(double x) { return 1 / (1 + exp_double(-x)); }
static inline double gelu_tanh_argument(double x) { return 1.5957691216057308 * (x + 0.044715 * x * x * x); }

KERNEL(derivative, x * (1 - x))
KERNEL(sigmoid_grad, fast_sigmoid(x) * fast_sigmoid(-x))
KERNEL(logit, x < 0 || x > 1 ? NAN : (float)log(x / (1.0 - x)))
KERNEL(log_sigmoid, -fast_softplus(-x))
KERNEL(softplus, fast_softplus(x))
KERNEL(logistic_loss, fast_softplus(-x))
KERNEL(logistic_loss_grad, -fast_sigmoid(-x))
KERNEL(elo, fast_sigmoid(x * 0.0057564627f))
KERNEL(double_sigmoid, copysignf(expm1f(-clamp(x - 1, 8) * clamp(x - 1, 8)), x - 1))
KERNEL(tanh_kernel, tanhf(clamp(x, 20)))
KERNEL(silu, clamp_below(x) * fast_sigmoid(x))
KERNEL(silu_grad, fast_sigmoid(x) * (1 + clamp(x, 200) * fast_sigmoid(-x)))
KERNEL(gelu, clamp_below(x) * (erfc(clamp(x, 20) * -0.7071067811865476) / 2))
KERNEL(gelu_tanh, clamp_below(x) * sigmoid_double(gelu_tanh_argument(clamp(x, 15))))
KERNEL(quick_gelu, clamp_below(x) * sigmoid_double(1.702 * clamp(x, 200)))
KERNEL(mish, clamp_below(x) * tanhf(fast_softplus(clamp(x, 100))))
KERNEL(softsign, clamp(x, 1e30f) / (1 + fabsf(clamp(x, 1e30f))))
KERNEL(softcap, tanhf(clamp(x, 20)))
KERNEL(hard_sigmoid, shifted_relu6(x) / 6)
KERNEL(hard_swish, clamp_below(x) * (shifted_relu6(x) / 6))
KERNEL(elu, x > 0 ? x : x > -1e-4f ? x * (1 + x / 2.0) : exp_double(clamp(x, 20)) - 1)
KERNEL(erf_kernel, erff(clamp(x, 10)))
KERNEL(exp_kernel, exp_double(clamp(x, 200)))

/* Functions that are not in the catalog. */
KERNEL(formula, sigmoid_double(clamp(x, 200)) * atanf(x))
KERNEL(lisht, x * tanhf(clamp(x, 20)))
KERNEL(squared_relu, x > 0 ? x * x : 0)
KERNEL(scaled_tanh, 1.5f * tanhf(clamp(x, 20)))

/* Kernels of two bfloat16 arguments, computed in float32. */
static inline float decode_bfloat16(uint16_t code) {
    uint32_t bits = (uint32_t)code << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
static inline uint16_t round_to_bfloat16(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return value == value ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fc0;
}
#define PAIR_KERNEL(name, formula)                                                       \
    void name(const uint16_t *xs, const uint16_t *us, uint16_t *ys, size_t n) {          \
        for (size_t i = 0; i < n; i++) {                                                 \
            float x = decode_bfloat16(xs[i]), u = decode_bfloat16(us[i]), y = (formula); \
            ys[i] = round_to_bfloat16(x == x ? y : x);                                   \
        }                                                                                \
    }
PAIR_KERNEL(swiglu, clamp_below(x) * fast_sigmoid(x) * u)
PAIR_KERNEL(silu_backward, fast_sigmoid(x) * (1 + clamp(x, 200) * fast_sigmoid(-x)) * u)
PAIR_KERNEL(bce_with_logits, u * fast_softplus(-x) + (1 - u) * fast_softplus(x))

/* Sigmoids between other types. */
void sigmoid_fixed(const int32_t *xs, int32_t *ys, size_t n) { /* from q4.27 to q11.20 */
    for (size_t i = 0; i < n; i++) ys[i] = (int32_t)rintf(fast_sigmoid(xs[i] * 0x1p-27f) * 0x1p20f);
}
void sigmoid_narrowing(const float *xs, uint16_t *ys, size_t n) { /* from float32 to bfloat16 */
    for (size_t i = 0; i < n; i++) ys[i] = round_to_bfloat16(xs[i] == xs[i] ? fast_sigmoid(xs[i]) : xs[i]);
}
