/* Sigmoids in C: correct ones in each signature, and faults that only compiled code can have. */
#include <math.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

float scalar(float x) {
    float e = expf(-fabsf(x));
    return (x >= 0 ? 1 : e) / (1 + e);
}
double scalar_double(double x) {
    double e = exp(-fabs(x));
    return (x >= 0 ? 1 : e) / (1 + e);
}
#define FOR_EACH_INDEX for (size_t i = 0; i < n; i++)
#define KERNEL(name) void name(const float *x, float *y, size_t n)

KERNEL(good) { FOR_EACH_INDEX y[i] = scalar(x[i]); }
KERNEL(plain) { FOR_EACH_INDEX y[i] = 1 / (1 + expf(-x[i])); }
KERNEL(my_tanh) { FOR_EACH_INDEX y[i] = (float)tanh(x[i]); }
void length_first(size_t n, float *y, const float *x) { good(x, y, n); }
void in_place(float *x, size_t n) { good(x, x, n); }
void softmax2(const float *a, const float *b, float *y, size_t n) {
    FOR_EACH_INDEX y[i] = (float)scalar_double((double)a[i] - b[i]);
}
float softmax2_scalar(float a, float b) { return (float)scalar_double((double)a - b); }

/* Q4.8 in, 8 bits out */
void fixed_point(const int16_t *x, uint8_t *y, size_t n) {
    FOR_EACH_INDEX y[i] = (uint8_t)fmin(rint(256 * scalar_double(x[i] / 256.0)), 255);
}

KERNEL(planted) {
    uint32_t faulty_code = (uint32_t)strtoul(getenv("PLANTED"), NULL, 16);
    good(x, y, n);
    FOR_EACH_INDEX if (((const uint32_t *)x)[i] == faulty_code) y[i] = y[i] == 0.25f ? 0.75f : 0.25f;
}

KERNEL(skips_the_remainder) { good(x, y, n - n % 8); }
KERNEL(writes_past_the_end) { good(x, y, n + -n % 4); }
KERNEL(writes_before_the_start) { good(x, y, n); if (n == 5) y[-1] = 0; }
KERNEL(changes_its_input) { good(x, y, n); if (n > 100 && x != y) ((float *)x)[3] = 0; }
KERNEL(assumes_alignment) { if ((uintptr_t)x % 16) raise(SIGSEGV); good(x, y, n); }
KERNEL(assumes_no_aliasing) {
    FOR_EACH_INDEX y[i] = scalar(-fabsf(x[i]));
    FOR_EACH_INDEX if (x[i] > 0) y[i] = scalar(x[i]);
}
KERNEL(crashes_above_fifty) {
    FOR_EACH_INDEX if (x[i] > 50) { fputs("table index out of range\n", stderr); raise(SIGSEGV); }
    good(x, y, n);
}
KERNEL(aborts_when_empty) { if (!n) abort(); good(x, y, n); }
KERNEL(exits_on_nan) { FOR_EACH_INDEX if (isnan(x[i])) exit(0); good(x, y, n); }
KERNEL(hangs_on_infinity) { FOR_EACH_INDEX while (isinf(x[i])) pause(); good(x, y, n); }
KERNEL(floods_on_zero) { FOR_EACH_INDEX while (x[i] == 0) printf("%1000d\n", 0); good(x, y, n); }

void index_of_32_bits(const int8_t *x, int8_t *y, size_t n) {
    int8_t table[256];
    for (int q = -128; q < 128; q++) table[q + 128] = (int8_t)fmin(rint(256 * scalar_double(q / 16.0)) - 128, 127);
    for (size_t i = 0; i < (n & INT32_MAX); i++) y[i] = table[x[i] + 128];
}

/* Signatures as libraries declare them. */
void counts_bytes(size_t bytes, const float *x, float *y, const void *params) {
    if (params) abort();
    good(x, y, bytes / sizeof *x);
}
void with_constants(const float *x, int three, float *y, float half, int n, double quarter) {
    FOR_EACH_INDEX y[i] = three == 3 && half == 0.5f && quarter == 0.25 ? scalar(x[i]) : 7;
}
float scalar_with_constants(int three, float x, float half) { return three == 3 && half == 0.5f ? scalar(x) : 7; }
void softplus(const float *x, float *y, size_t n, float beta) {
    FOR_EACH_INDEX y[i] = isnan(x[i]) ? x[i] : (float)(fmax(x[i], 0) + log1p(exp(-fabs((double)beta * x[i]))) / beta);
}
void in_double(const double *x, double *y, size_t n) { FOR_EACH_INDEX y[i] = scalar_double(x[i]); }
float from_bfloat16(uint16_t bits) {
    union { uint32_t bits; float value; } x = {(uint32_t)bits << 16};
    return scalar(x.value);
}
void from_int8(const int8_t *x, float *y, size_t n) { FOR_EACH_INDEX y[i] = scalar(x[i] / 16.0f); }
int32_t in_q4_27(int32_t x) { return (int32_t)fmin(rint(ldexp(scalar_double(ldexp(x, -27)), 31)), INT32_MAX); }
#ifdef __FLT16_MAX__
_Float16 in_half(_Float16 x) { return (_Float16)scalar_double(x); }
#endif

KERNEL(aborts_outside_two_to_three) { FOR_EACH_INDEX if (!(x[i] >= 2 && x[i] <= 3)) abort(); good(x, y, n); }
KERNEL(shares_a_scratch_buffer) {
    static float scratch[64];
    for (; n; n--, x++, y++) {
        scratch[n % 64] = *x;
        if (n % 1024 == 0) usleep(1); /* so that another thread runs, even on one core */
        *y = scalar(((volatile float *)scratch)[n % 64]);
    }
}
