// sigref test vectors: sigmoid in float32, under the profile standard.
// Each of the 3 rows has 4 bit patterns: x, low, high, expected.
// A result passes if it is from low to high as a number, or equals a later pattern (any NaN equals a NaN).
// Run it:  go run sigmoid_float32.go
package main

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
)

// BEGIN YOUR CODE (a new export keeps it; imports may go here)
func underTest(x float32) float32 {
	return float32(1 / (1 + math.Exp(-float64(x))))
}

// If you have a batch kernel, call it here.
func underTestBatch(x []float32, y []float32) {
	for i := range x {
		y[i] = underTest(x[i])
	}
}

// END YOUR CODE

var flags = []string{
	"nan special forward_is_never_nan_for_a_number",
}

// Each row ends with the index of its flags.
const table = `
ffffffff 7fc00000 7fc00000 7fc00000 0
ffc00000 7fc00000 7fc00000 7fc00000 0
ff800001 7fc00000 7fc00000 7fc00000 0
`

// Results are compared as integers, so no floating-point mode can change a verdict.
const sign uint64 = 0x80000000

func isNaN(bits uint64) bool { return bits&^sign > 0x7f800000 }

func rank(bits uint64) int64 {
	if bits&sign != 0 {
		return -int64(bits &^ sign)
	}
	return int64(bits)
}

func accepts(row []uint64, got uint64) bool {
	for _, bits := range row[3:4] {
		if got == bits || (isNaN(got) && isNaN(bits)) {
			return true
		}
	}
	return !isNaN(got) && rank(row[1]) <= rank(got) && rank(got) <= rank(row[2])
}

func input(bits uint64) float32 { return math.Float32frombits(uint32(bits)) }

func output(bits uint64) float32 { return math.Float32frombits(uint32(bits)) }

func judge(how string, rows [][]uint64, results []float32) (failures int) {
	for i, row := range rows {
		got := uint64(math.Float32bits(results[i]))
		if !accepts(row, got) {
			if failures++; failures <= 10 {
				fmt.Printf("FAIL %s:", how)
				for _, bits := range row[:1] {
					fmt.Printf(" input %v (0x%08x)", input(bits), bits)
				}
				fmt.Printf(" got %v (0x%08x)", results[i], got)
				fmt.Printf(" expected %v (0x%08x) [%s]\n", output(row[3]), row[3], flags[row[4]])
			}
		}
		results[i] = output(math.MaxUint64 / 255 * 0xda) // so that an output left unwritten shows
	}
	return failures
}

func main() {
	var rows [][]uint64
	var x []float32
	for _, line := range strings.Split(strings.TrimSpace(table), "\n") {
		var row []uint64
		for _, word := range strings.Fields(line) {
			bits, _ := strconv.ParseUint(word, 16, 64)
			row = append(row, bits)
		}
		rows, x = append(rows, row), append(x, input(row[0]))
	}
	y := make([]float32, len(x))
	for i := range x {
		y[i] = underTest(x[i])
	}
	failures := judge("alone", rows, y)
	underTestBatch(x, y)
	failures += judge("in one batch", rows, y)
	for at, n := 0, 0; at < len(x); at, n = at+n, n%67+1 {
		end := at + n
		if end > len(x) {
			end = len(x)
		}
		underTestBatch(x[at:end], y[at:end])
	}
	failures += judge("in short batches", rows, y)
	if failures > 0 {
		fmt.Printf("FAIL sigmoid_float32: %d vectors, %d failures\n", len(x), failures)
		os.Exit(1)
	}
	fmt.Printf("PASS sigmoid_float32: %d vectors, 0 failures\n", len(x))
}
