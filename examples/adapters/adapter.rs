// A sigref adapter in Rust.
//   rustc -O adapter.rs && sigref check exec:./adapter
use std::io::{self, Read, Write};

// Put your kernel here.
fn sigmoid(x: f32) -> f32 {
    let exp_neg_abs = (-x.abs()).exp();
    (if x >= 0.0 { 1.0 } else { exp_neg_abs }) / (1.0 + exp_neg_abs)
}

fn main() -> io::Result<()> {
    let env_equals = |variable, value| std::env::var(variable).as_deref() == Ok(value);
    let is_float32 = env_equals("SIGREF_DTYPE", "float32") && env_equals("SIGREF_OUTPUT_DTYPE", "float32");
    if !env_equals("SIGREF_FUNCTION", "sigmoid") || !is_float32 {
        std::process::exit(64);
    }
    let (mut input, mut output) = (io::stdin().lock(), io::stdout().lock());
    let (mut count, mut values) = ([0; 4], Vec::new());
    while input.read_exact(&mut count).is_ok() {
        values.resize(4 * u32::from_le_bytes(count) as usize, 0);
        input.read_exact(&mut values)?;
        for value in values.chunks_exact_mut(4) {
            let x = f32::from_le_bytes([value[0], value[1], value[2], value[3]]);
            value.copy_from_slice(&sigmoid(x).to_le_bytes());
        }
        output.write_all(&count)?;
        output.write_all(&values)?;
        output.flush()?;
    }
    Ok(())
}
