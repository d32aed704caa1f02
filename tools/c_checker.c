/* The benchmark's baseline: a C loop that checks a float32 sigmoid against libm in double, on all cores.
 *   cc -O3 -march=native -fopenmp c_checker.c -o c_checker -lm -ldl
 *   c_checker LIBRARY SYMBOL               prints the maximum error in ULP
 *   c_checker LIBRARY SYMBOL kernel-only   only calls the kernel, to measure its own time
 *   c_checker LIBRARY SYMBOL pairs         the same for a kernel of two 16-bit arguments, on all pairs
 * It is not an oracle: a double cannot decide the rounding of values that lie near a tie.
 */
#include <dlfcn.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define BATCH_SIZE 16384

static double compute_ulp_error(float x, float y) {
    if (isnan(x) || isnan(y)) return isnan(x) && isnan(y) ? 0 : INFINITY;
    double exp_neg_abs = exp(-fabs(x)), exact = (x < 0 ? exp_neg_abs : 1) / (1 + exp_neg_abs);
    if (y == 0 && exact < 0x1p-126) return 0;
    union { double value; uint64_t bits; } binade = {exact > 0x1p-126 ? exact : 0x1p-126};
    binade.bits = (uint64_t)(2 * 1023 + 23 - (binade.bits >> 52)) << 52; /* now 1 / ULP */
    return fabs(y - exact) * binade.value;
}

static int call_on_all_pairs(void (*kernel)(const uint16_t *, const uint16_t *, uint16_t *, size_t)) {
    static uint16_t second_arguments[1 << 16];
    for (int i = 0; i < 1 << 16; i++) second_arguments[i] = i;
#pragma omp parallel for schedule(dynamic, 64)
    for (int first = 0; first < 1 << 16; first++) {
        uint16_t first_arguments[1 << 16], outputs[1 << 16];
        for (int i = 0; i < 1 << 16; i++) first_arguments[i] = first;
        kernel(first_arguments, second_arguments, outputs, 1 << 16);
    }
    return 0;
}

int main(int argc, char **argv) {
    void *library = argc >= 3 ? dlopen(argv[1], RTLD_NOW) : NULL;
    void (*kernel)(const float *, float *, size_t) = library ? dlsym(library, argv[2]) : NULL;
    if (!kernel) return fputs("usage: c_checker LIBRARY SYMBOL [kernel-only|pairs]\n", stderr), 2;
    if (argc > 3 && !strcmp(argv[3], "pairs")) return call_on_all_pairs(dlsym(library, argv[2]));
    double max_error = 0;
#pragma omp parallel for schedule(dynamic, 64) reduction(max : max_error)
    for (int64_t first = 0; first < (1LL << 32); first += BATCH_SIZE) {
        union { uint32_t codes[BATCH_SIZE]; float values[BATCH_SIZE]; } x;
        float y[BATCH_SIZE];
        for (uint32_t i = 0; i < BATCH_SIZE; i++) x.codes[i] = (uint32_t)first + i;
        kernel(x.values, y, BATCH_SIZE);
        for (int i = 0; argc == 3 && i < BATCH_SIZE; i++) {
            double error = compute_ulp_error(x.values[i], y[i]);
            if (error > max_error) max_error = error;
        }
    }
    printf("%.6f\n", max_error);
    return 0;
}
