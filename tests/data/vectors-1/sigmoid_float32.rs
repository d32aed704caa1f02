// sigref test vectors: sigmoid in float32, under the profile standard.
// Each of the 3 rows has 4 bit patterns: x, low, high, expected.
// A result passes if it is from low to high as a number, or equals a later pattern (any NaN equals a NaN).
// Run it:  rustc -O sigmoid_float32.rs && ./sigmoid_float32    Or put it in tests/ for cargo test.

// BEGIN YOUR CODE (a new export keeps it)
fn under_test(x: f32) -> f32 {
    (1.0 / (1.0 + (-(x as f64)).exp())) as f32
}

// If you have a batch kernel, call it here.
fn under_test_batch(x: &[f32], y: &mut [f32]) {
    for i in 0..x.len() {
        y[i] = under_test(x[i]);
    }
}
// END YOUR CODE

static FLAGS: [&str; 1] = [
    "nan special forward_is_never_nan_for_a_number",
];

// Each row ends with the index of its flags.
static ROWS: &str = "\
ffffffff 7fc00000 7fc00000 7fc00000 0
ffc00000 7fc00000 7fc00000 7fc00000 0
ff800001 7fc00000 7fc00000 7fc00000 0
";

// Results are compared as integers, so no floating-point mode can change a verdict.
const SIGN: u64 = 0x80000000;

fn is_nan(bits: u64) -> bool {
    bits & !SIGN > 0x7f800000
}

fn rank(bits: u64) -> i64 {
    if bits & SIGN != 0 { -((bits & !SIGN) as i64) } else { bits as i64 }
}

fn accepts(row: &[u64], got: u64) -> bool {
    if row[3..4].iter().any(|&bits| got == bits || (is_nan(got) && is_nan(bits))) {
        return true;
    }
    !is_nan(got) && rank(row[1]) <= rank(got) && rank(got) <= rank(row[2])
}

fn input(bits: u64) -> f32 {
    f32::from_ne_bytes((bits as u32).to_ne_bytes())
}

fn output(bits: u64) -> f32 {
    f32::from_ne_bytes((bits as u32).to_ne_bytes())
}

fn judge(how: &str, rows: &[Vec<u64>], results: &mut [f32]) -> usize {
    let mut failures = 0;
    for (row, y) in rows.iter().zip(results) {
        let got = u32::from_ne_bytes(y.to_ne_bytes()) as u64;
        if !accepts(row, got) {
            failures += 1;
            if failures <= 10 {
                print!("FAIL {}:", how);
                for &bits in &row[..1] {
                    print!(" input {:?} (0x{:08x})", input(bits), bits);
                }
                print!(" got {:?} (0x{:08x})", y, got);
                let (expected, flags) = (row[3], FLAGS[row[4] as usize]);
                println!(" expected {:?} (0x{:08x}) [{}]", output(expected), expected, flags);
            }
        }
        *y = output(0xdada_dada_dada_dada); // so that an output left unwritten shows
    }
    failures
}

fn run() -> usize {
    let parse = |line: &str| line.split(' ').map(|word| u64::from_str_radix(word, 16).unwrap()).collect();
    let rows: Vec<Vec<u64>> = ROWS.lines().map(parse).collect();
    let column = |k: usize| rows.iter().map(|row| input(row[k])).collect::<Vec<_>>();
    let x = column(0);
    let mut y: Vec<_> = (0..x.len()).map(|i| under_test(x[i])).collect();
    let mut failures = judge("alone", &rows, &mut y);
    under_test_batch(&x, &mut y);
    failures += judge("in one batch", &rows, &mut y);
    let (mut at, mut n) = (0, 0);
    while at < x.len() {
        let end = x.len().min(at + n);
        under_test_batch(&x[at..end], &mut y[at..end]);
        at = end;
        n = n % 67 + 1;
    }
    failures += judge("in short batches", &rows, &mut y);
    println!("{} sigmoid_float32: {} vectors, {} failures", if failures > 0 { "FAIL" } else { "PASS" }, x.len(), failures);
    failures
}

#[test]
fn conforms() {
    assert_eq!(run(), 0);
}

fn main() {
    std::process::exit((run() > 0) as i32);
}
