// A sigref adapter for Node.js, on little-endian machines.
//   sigref check "exec:node adapter.mjs"
import { readSync, writeSync } from "node:fs";

// Put your kernel here.
function sigmoid(x) {
  const expNegAbs = Math.exp(-Math.abs(x));
  return (x >= 0 ? 1 : expNegAbs) / (1 + expNegAbs);
}

const arrayTypes = { float32: Float32Array, float64: Float64Array };
const InputArray = arrayTypes[process.env.SIGREF_DTYPE];
const OutputArray = arrayTypes[process.env.SIGREF_OUTPUT_DTYPE];
if (process.env.SIGREF_FUNCTION !== "sigmoid" || !InputArray || !OutputArray) process.exit(64);

function transferAll(readOrWrite, descriptor, array) {
  const bytes = new Uint8Array(array.buffer);
  for (let offset = 0, size; offset < bytes.length; offset += size) {
    if (!(size = readOrWrite(descriptor, bytes, offset, bytes.length - offset))) process.exit(0);
  }
  return array;
}

for (;;) {
  const count = transferAll(readSync, 0, new Uint32Array(1));
  const outputs = new OutputArray(count[0]);
  transferAll(readSync, 0, new InputArray(count[0])).forEach((x, i) => (outputs[i] = sigmoid(x)));
  transferAll(writeSync, 1, count);
  transferAll(writeSync, 1, outputs);
}
