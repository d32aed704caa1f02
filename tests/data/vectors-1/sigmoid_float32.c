// sigref test vectors: sigmoid in float32, under the profile standard.
// Each of the 3 rows has 4 bit patterns: x, low, high, expected.
// A result passes if it is from low to high as a number, or equals a later pattern (any NaN equals a NaN).
// Run it, as C or C++:  cc sigmoid_float32.c -lm && ./a.out
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

// BEGIN YOUR CODE (a new export keeps it)
static float under_test(float x) {
    return 1 / (1 + expf(-x));
}

// If you have a batch kernel, call it here.
static void under_test_batch(const float *x, float *y, size_t n) {
    for (size_t i = 0; i < n; i++) y[i] = under_test(x[i]);
}
// END YOUR CODE

#define COUNT 3
#define WIDTH 4

static const char *const FLAGS[] = {
    "nan special forward_is_never_nan_for_a_number",
};

static const struct { uint32_t bits[WIDTH]; unsigned flags; } ROWS[COUNT] = {
    { {0xffffffff, 0x7fc00000, 0x7fc00000, 0x7fc00000}, 0 },
    { {0xffc00000, 0x7fc00000, 0x7fc00000, 0x7fc00000}, 0 },
    { {0xff800001, 0x7fc00000, 0x7fc00000, 0x7fc00000}, 0 },
};

// Results are compared as integers, so no floating-point mode can change a verdict.
static const uint64_t SIGN = 0x80000000u;
static int is_nan(uint64_t bits) { return (bits & ~SIGN) > 0x7f800000u; }
static int64_t rank(uint64_t bits) { return bits & SIGN ? -(int64_t)(bits & ~SIGN) : (int64_t)bits; }

static int accepts(size_t i, uint64_t got) {
    for (int k = 3; k < WIDTH; k++)
        if (got == ROWS[i].bits[k] || (is_nan(got) && is_nan(ROWS[i].bits[k]))) return 1;
    return !is_nan(got) && rank(ROWS[i].bits[1]) <= rank(got) && rank(got) <= rank(ROWS[i].bits[2]);
}

static float inputs[1][COUNT];
static float results[COUNT];

static size_t judge(const char *how) {
    size_t failures = 0;
    for (size_t i = 0; i < COUNT; i++) {
        uint32_t got, bits = (uint32_t)ROWS[i].bits[3];
        float expected;
        memcpy(&got, &results[i], sizeof got);
        memcpy(&expected, &bits, sizeof bits);
        if (accepts(i, got) || ++failures > 10) continue;
        printf("FAIL %s:", how);
        for (int k = 0; k < 1; k++)
            printf(" input %.17g (0x%08llx)", (double)inputs[k][i], (unsigned long long)ROWS[i].bits[k]);
        printf(" got %.17g (0x%08llx)", (double)results[i], (unsigned long long)got);
        printf(" expected %.17g (0x%08llx) [%s]\n", (double)expected, (unsigned long long)bits, FLAGS[ROWS[i].flags]);
    }
    memset(results, 0xda, sizeof results);  // so that an output left unwritten shows
    return failures;
}

int main(void) {
    for (size_t i = 0; i < COUNT; i++) {
        for (int k = 0; k < 1; k++) {
            uint32_t bits = (uint32_t)ROWS[i].bits[k];
            memcpy(&inputs[k][i], &bits, sizeof bits);
        }
        results[i] = under_test(inputs[0][i]);
    }
    size_t failures = judge("alone");
    under_test_batch(inputs[0], results, COUNT);
    failures += judge("in one batch");
    for (size_t at = 0, n = 0; at < COUNT; at += n, n = n % 67 + 1)
        under_test_batch(inputs[0] + at, results + at, n < COUNT - at ? n : COUNT - at);
    failures += judge("in short batches");
    printf("%s sigmoid_float32: %d vectors, %lu failures\n", failures ? "FAIL" : "PASS", COUNT, (unsigned long)failures);
    return failures != 0;
}
