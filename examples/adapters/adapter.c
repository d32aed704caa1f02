/* A sigref adapter in C, for little-endian machines.
 *   cc -O2 adapter.c -o adapter -lm && sigref check exec:./adapter
 */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

/* Put your kernel here. */
static void sigmoid(const float *x, float *y, size_t n) {
    for (size_t i = 0; i < n; i++) {
        float exp_neg_abs = expf(-fabsf(x[i]));
        y[i] = (x[i] >= 0 ? 1 : exp_neg_abs) / (1 + exp_neg_abs);
    }
}

static int env_equals(const char *variable, const char *value) {
    return getenv(variable) && !strcmp(getenv(variable), value);
}

int main(void) {
    int is_float32 = env_equals("SIGREF_DTYPE", "float32") && env_equals("SIGREF_OUTPUT_DTYPE", "float32");
    if (!env_equals("SIGREF_FUNCTION", "sigmoid") || !is_float32) return 64;
#ifdef _WIN32 /* text mode would translate the bytes that look like line endings */
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
#endif
    float *x = NULL;
    for (uint32_t n; fread(&n, sizeof n, 1, stdin) == 1; fflush(stdout)) {
        if (!(x = realloc(x, (2 * (size_t)n + 1) * sizeof *x)) || fread(x, sizeof *x, n, stdin) != n) return 1;
        sigmoid(x, x + n, n);
        fwrite(&n, sizeof n, 1, stdout);
        fwrite(x + n, sizeof *x, n, stdout);
    }
    return 0;
}
