/* Targets for tests/test_platforms.py. They use only IEEE 754's basic operations, so every platform gives the same bits. */
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define EACH for (size_t i = 0; i < n; i++)
#define KERNEL(name) void name(const float *x, float *y, size_t n)

/* e^x for x from -200 to 0, as a Taylor series to the 512th power. */
static double exponential(double x) {
    double sum = 1;
    for (int k = 16; k; k--) sum = 1 + x / 512 / k * sum;
    for (int k = 0; k < 9; k++) sum *= sum;
    return sum;
}

float sigmoid_scalar(float x) {
    float size = x < 0 ? -x : x, small = size > 200 ? 0 : (float)exponential(-size);
    return (x >= 0 ? 1 : small) / (1 + small);
}

KERNEL(sigmoid) { EACH y[i] = sigmoid_scalar(x[i]); }

/* Turns on flush-to-zero and leaves it on, as loading a library built with -ffast-math does. */
KERNEL(sigmoid_that_flushes) {
    static int is_on;
    if (!is_on++) {
#ifdef __aarch64__
        uint64_t mode;
        __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
        __asm__ volatile("msr fpcr, %0" : : "r"(mode | 1 << 24) : "memory");
#else
        __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#endif
    }
    sigmoid(x, y, n);
}

KERNEL(sigmoid_that_crashes) {
    EACH if (x[i] == 1.5f) *(volatile int *)8 = 0;
    sigmoid(x, y, n);
}

KERNEL(sigmoid_that_aborts) {
    EACH if (x[i] == 1.5f) abort();
    sigmoid(x, y, n);
}

KERNEL(sigmoid_that_hangs) {
    EACH while (((volatile const float *)x)[i] == 1.5f) {}
    sigmoid(x, y, n);
}
