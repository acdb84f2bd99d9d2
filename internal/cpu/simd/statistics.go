package simd

import (
	"math"
	"slices"
)

// Every set has these kernels, which work on rows of float32. Named finds them.
const (
	RowSum     = "row_add" // these three store one element for each row
	RowMax     = "row_max"
	RowMin     = "row_min"
	Softmax    = "softmax" // raises a row's greatest element to Lo, and the sum of its exponentials to Hi
	LogSoftmax = "log_softmax"
	// These two take the number of columns in Factor, and epsilon in Lo.
	Normalize    = "normalize"
	NormalizeRMS = "normalize_rms"
	// AddScaled stores FMA(B, Factor, A), limited to Lo and Hi.
	AddScaled = "chain_float32_float32"
)

func folding(fold func([]float32) float32) Kernel {
	return func(b *Block) {
		for i := range b.Rows {
			row[float32](b.Dst, i*b.DstStride, 1)[0] = fold(row[float32](b.A, i*b.AStride, b.Columns))
		}
	}
}

func mapping(f func(b *Block, dst, x []float32)) Kernel {
	return func(b *Block) {
		for i := range b.Rows {
			f(b, row[float32](b.Dst, i*b.DstStride, b.Columns), row[float32](b.A, i*b.AStride, b.Columns))
		}
	}
}

func sum(row []float32, term func(float64) float64) (total float64) {
	for _, x := range row {
		total += term(float64(x))
	}
	return total
}

func softmax(b *Block, dst, x []float32) {
	top, total := max(slices.Max(x), b.Lo), float32(0)
	for i := range x {
		dst[i] = float32(math.Exp(float64(x[i] - top)))
		total += dst[i]
	}
	for i := range dst {
		dst[i] /= max(total, b.Hi)
	}
}

func logSoftmax(_ *Block, dst, x []float32) {
	top := slices.Max(x)
	logarithm := float32(math.Log(sum(x, func(x float64) float64 { return math.Exp(x - float64(top)) })))
	for i := range x {
		dst[i] = x[i] - top - logarithm
	}
}

func standardize(b *Block, dst, x []float32, mean float64) {
	variance := sum(x, func(x float64) float64 { return (x - mean) * (x - mean) }) / float64(len(x))
	scale := 1 / math.Sqrt(variance+float64(b.Lo))
	for i := range x {
		dst[i] = float32((float64(x[i]) - mean) * scale)
	}
}
