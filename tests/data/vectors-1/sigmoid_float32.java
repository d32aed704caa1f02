// sigref test vectors: sigmoid in float32, under the profile standard.
// Each of the 3 rows has 4 bit patterns: x, low, high, expected.
// A result passes if it is from low to high as a number, or equals a later pattern (any NaN equals a NaN).
// Run it:  java sigmoid_float32.java
import java.util.Arrays;

public class sigmoid_float32 {
    // BEGIN YOUR CODE (a new export keeps it)
    static float underTest(float x) {
        return (float) (1 / (1 + Math.exp(-x)));
    }

    // If you have a batch kernel, call it here.
    static void underTestBatch(float[] x, float[] y) {
        for (int i = 0; i < x.length; i++) y[i] = underTest(x[i]);
    }
    // END YOUR CODE

    static final String[] FLAGS = {
        "nan special forward_is_never_nan_for_a_number",
    };

    // Each row ends with the index of its flags. A constant holds 64 KB at most.
    static final String[] TABLE = {
        ""
        + "ffffffff 7fc00000 7fc00000 7fc00000 0;"
        + "ffc00000 7fc00000 7fc00000 7fc00000 0;"
        + "ff800001 7fc00000 7fc00000 7fc00000 0;",
    };

    static final long SIGN = 0x80000000L;

    static boolean isNan(long bits) { return (bits & ~SIGN) > 0x7f800000L; }
    static long rank(long bits) { return (bits & SIGN) != 0 ? -(bits & ~SIGN) : bits; }
    static float input(long bits) { return Float.intBitsToFloat((int) bits); }
    static float output(long bits) { return Float.intBitsToFloat((int) bits); }
    static long bitsOf(float y) { return Float.floatToRawIntBits(y) & 0xffffffffL; }

    static boolean accepts(long[] row, long got) {
        for (int k = 3; k < 4; k++) {
            if (got == row[k] || (isNan(got) && isNan(row[k]))) return true;
        }
        return !isNan(got) && rank(row[1]) <= rank(got) && rank(got) <= rank(row[2]);
    }

    static int judge(String how, long[][] rows, float[] results) {
        int failures = 0;
        for (int i = 0; i < rows.length; i++) {
            long[] row = rows[i];
            if (accepts(row, bitsOf(results[i])) || ++failures > 10) continue;
            System.out.printf("FAIL %s:", how);
            for (int k = 0; k < 1; k++) System.out.printf(" input %s (0x%08x)", input(row[k]), row[k]);
            System.out.printf(" got %s (0x%08x)", results[i], bitsOf(results[i]));
            System.out.printf(" expected %s (0x%08x) [%s]%n", output(row[3]), row[3], FLAGS[(int) row[4]]);
        }
        return failures;
    }

    static int inBatches(String how, long[][] rows, float[][] x, boolean whole) {
        float[] results = new float[rows.length];
        for (int at = 0, n = whole ? rows.length : 0; at < rows.length; at += n, n = n % 67 + 1) {
            int end = Math.min(at + n, rows.length);
            float[] y = new float[end - at];
            Arrays.fill(y, output(0xdadadadadadadadaL)); // so that an output left unwritten shows
            underTestBatch(Arrays.copyOfRange(x[0], at, end), y);
            System.arraycopy(y, 0, results, at, y.length);
        }
        return judge(how, rows, results);
    }

    public static void main(String[] arguments) {
        long[][] rows = Arrays.stream(String.join("", TABLE).split(";"))
            .map(line -> Arrays.stream(line.split(" ")).mapToLong(word -> Long.parseUnsignedLong(word, 16)).toArray())
            .toArray(long[][]::new);
        float[][] x = new float[1][rows.length];
        float[] y = new float[rows.length];
        for (int i = 0; i < rows.length; i++) {
            for (int k = 0; k < x.length; k++) x[k][i] = input(rows[i][k]);
            y[i] = underTest(x[0][i]);
        }
        int failures = judge("alone", rows, y) + inBatches("in one batch", rows, x, true) + inBatches("in short batches", rows, x, false);
        System.out.printf("%s sigmoid_float32: %d vectors, %d failures%n", failures > 0 ? "FAIL" : "PASS", rows.length, failures);
        System.exit(failures > 0 ? 1 : 0);
    }
}
