// sigref test vectors: sigmoid in float32, under the profile standard.
// Each of the 3 rows has 4 bit patterns: x, low, high, expected.
// A result passes if it is from low to high as a number, or equals a later pattern (any NaN equals a NaN).
// Run it:  node sigmoid_float32.js

// BEGIN YOUR CODE (a new export keeps it)
function underTest(x) {
  return 1 / (1 + Math.exp(-x));
}

// If you have a batch kernel, call it here. y is a Float32Array.
function underTestBatch(x, y) {
  for (let i = 0; i < x.length; i++) y[i] = underTest(x[i]);
}
// END YOUR CODE

const FLAGS = [
  "nan special forward_is_never_nan_for_a_number",
];

// Each row ends with the index of its flags.
const ROWS = `
ffffffff 7fc00000 7fc00000 7fc00000 0
ffc00000 7fc00000 7fc00000 7fc00000 0
ff800001 7fc00000 7fc00000 7fc00000 0
`.trim().split("\n").map((line) => line.split(" ").map((word) => BigInt("0x" + word)));

const SIGN = 0x80000000n;
const isNan = (bits) => (bits & ~SIGN) > 0x7f800000n;
const rank = (bits) => (bits & SIGN ? -(bits & ~SIGN) : bits);

function accepts(row, got) {
  if (row.slice(3, 4).some((bits) => got === bits || (isNan(got) && isNan(bits)))) return true;
  return !isNan(got) && rank(row[1]) <= rank(got) && rank(got) <= rank(row[2]);
}

const column = (k, Bits, Values) => new Values(Bits.from(ROWS, (row) => Number(row[k])).buffer);
const inputs = [0].map((k) => column(k, Uint32Array, Float32Array));
const expected = column(3, Uint32Array, Float32Array);
const results = new Float32Array(ROWS.length);
const show = (value, bits, digits) => `${value} (0x${bits.toString(16).padStart(digits, "0")})`;

function judge(how) {
  const resultBits = new Uint32Array(results.buffer);
  let failures = 0;
  ROWS.forEach((row, i) => {
    const got = BigInt(resultBits[i]);
    if (accepts(row, got) || ++failures > 10) return;
    const given = inputs.map((x, k) => `input ${show(x[i], row[k], 8)}`).join(" ");
    const wanted = show(expected[i], row[3], 8);
    console.log(`FAIL ${how}: ${given} got ${show(results[i], got, 8)} expected ${wanted} [${FLAGS[row[4]]}]`);
  });
  new Uint8Array(results.buffer).fill(0xda); // so that an output left unwritten shows
  return failures;
}

ROWS.forEach((_, i) => (results[i] = underTest(...inputs.map((x) => x[i]))));
let failures = judge("alone");
underTestBatch(...inputs.map((x) => x.slice()), results);
failures += judge("in one batch");
for (let at = 0, n = 0; at < ROWS.length; at += n, n = (n % 67) + 1) {
  underTestBatch(...[...inputs, results].map((array) => array.subarray(at, at + n)));
}
failures += judge("in short batches");
console.log(`${failures ? "FAIL" : "PASS"} sigmoid_float32: ${ROWS.length} vectors, ${failures} failures`);
process.exitCode = failures ? 1 : 0;
