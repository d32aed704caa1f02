// sigref test vectors: sigmoid in float32, under the profile standard.
// Each of the 3 rows has 4 bit patterns: x, low, high, expected.
// A result passes if it is from low to high as a number, or equals a later pattern (any NaN equals a NaN).
// Run it:  zig run sigmoid_float32.zig    Or with zig test.
const std = @import("std");

// BEGIN YOUR CODE (a new export keeps it)
fn underTest(x: f32) f32 {
    return @floatCast(1 / (1 + @exp(-@as(f64, x))));
}

// If you have a batch kernel, call it here.
fn underTestBatch(x: []const f32, y: []f32) void {
    for (y, 0..) |*result, i| result.* = underTest(x[i]);
}
// END YOUR CODE

const flags = [_][]const u8{
    "nan special forward_is_never_nan_for_a_number",
};

// Each row ends with the index of its flags.
const table =
    \\ffffffff 7fc00000 7fc00000 7fc00000 0
    \\ffc00000 7fc00000 7fc00000 7fc00000 0
    \\ff800001 7fc00000 7fc00000 7fc00000 0
;

const count = 3;
var rows: [count][5]u64 = undefined;
var inputs: [1][count]f32 = undefined;
var results: [count]f32 = undefined;

// Results are compared as integers, so no floating-point mode can change a verdict.
const sign: u64 = 0x80000000;

fn isNan(bits: u64) bool {
    return bits & ~sign > 0x7f800000;
}

fn rank(bits: u64) i64 {
    const size: i64 = @intCast(bits & ~sign);
    return if (bits & sign != 0) -size else size;
}

fn accepts(row: []const u64, got: u64) bool {
    for (row[3..4]) |bits| {
        if (got == bits or (isNan(got) and isNan(bits))) return true;
    }
    return !isNan(got) and rank(row[1]) <= rank(got) and rank(got) <= rank(row[2]);
}

fn input(bits: u64) f32 {
    return @bitCast(@as(u32, @truncate(bits)));
}

fn output(bits: u64) f32 {
    return @bitCast(@as(u32, @truncate(bits)));
}

fn judge(how: []const u8) usize {
    var failures: usize = 0;
    for (&rows, &results) |*row, *y| {
        const got: u32 = @bitCast(y.*);
        if (!accepts(row, got)) {
            failures += 1;
            if (failures <= 10) {
                std.debug.print("FAIL {s}:", .{how});
                for (row[0..1]) |bits| std.debug.print(" input {e} (0x{x:0>8})", .{ input(bits), bits });
                std.debug.print(" got {e} (0x{x:0>8})", .{ y.*, got });
                std.debug.print(" expected {e} (0x{x:0>8}) [{s}]\n", .{ output(row[3]), row[3], flags[@intCast(row[4])] });
            }
        }
        y.* = output(0xdadadadadadadada); // so that an output left unwritten shows
    }
    return failures;
}

pub fn main() !u8 {
    var words = std.mem.tokenizeAny(u8, table, " \n");
    for (&rows, 0..) |*row, i| {
        for (row) |*bits| bits.* = try std.fmt.parseInt(u64, words.next().?, 16);
        for (&inputs, 0..) |*x, k| x[i] = input(row[k]);
        results[i] = underTest(inputs[0][i]);
    }
    var failures = judge("alone");
    underTestBatch(&inputs[0], &results);
    failures += judge("in one batch");
    var at: usize = 0;
    var n: usize = 0;
    while (at < count) : (n = n % 67 + 1) {
        const end = @min(at + n, count);
        underTestBatch(inputs[0][at..end], results[at..end]);
        at = end;
    }
    failures += judge("in short batches");
    std.debug.print("{s} sigmoid_float32: {d} vectors, {d} failures\n", .{ if (failures > 0) "FAIL" else "PASS", count, failures });
    return @intFromBool(failures > 0);
}

test "conforms" {
    try std.testing.expectEqual(@as(u8, 0), try main());
}
