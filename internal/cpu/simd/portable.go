package simd

import (
	"slices"
	"unsafe"

	"github.com/octane/octane/internal/expr"
)

// The portable kernels keep one vector's sums in scalar registers.
const (
	portableName  = "portable"
	portableLanes = 8
)

type (
	floatSums = [portableLanes]float32
	intSums   = [portableLanes]int32
)

func portable() *Set {
	return &Set{
		Name: portableName, Lanes: portableLanes, TileWidth: 1, Codes: Pairs,
		products: map[tile]func(*Product){
			{Floats, 1, 1}:        byRow(sumFloats),
			{Pairs, 1, 1}:         byRow(sumPairs),
			{Lanewise, 1, 1}:      byRow(sumLanewise),
			{Greatest, 1, 1}:      byRow(greatest[float32, float32]),
			{GreatestInt8, 1, 1}:  byRow(greatest[int32, int8]),
			{GreatestUint8, 1, 1}: byRow(greatest[int32, uint8]),
		},
		blocks: portableBlocks(),
	}
}

// byRow makes a kernel of a function that adds one row's words to its sums.
func byRow[T float32 | int32](accumulate func(sums *[portableLanes]T, p *Product, row unsafe.Pointer, words []int)) func(*Product) {
	return func(p *Product) {
		words := unsafe.Slice(p.Words, p.WordBytes/int(unsafe.Sizeof(p.WordBytes)))
		for i, offset := range unsafe.Slice(p.Rows, p.Tiles) {
			dst := unsafe.Add(p.Dst, i*p.DstStride)
			sums, results := (*[portableLanes]T)(dst), (*floatSums)(dst)
			*sums = *(*[portableLanes]T)(unsafe.Add(p.Initial, i*p.InitialStride))
			accumulate(sums, p, unsafe.Add(p.Data, offset), words)
			for lane, sum := range sums {
				if p.Scale != nil {
					results[lane] = expr.FMA32(float32(sum), (*floatSums)(p.Scale)[lane], (*floatSums)(p.Bias)[lane])
				}
				if p.Clamps != 0 {
					results[lane] = min(max(results[lane], p.Lo), p.Hi)
				}
			}
		}
	}
}

func sumFloats(sums *floatSums, p *Product, row unsafe.Pointer, words []int) {
	s0, s1, s2, s3, s4, s5, s6, s7 := sums[0], sums[1], sums[2], sums[3], sums[4], sums[5], sums[6], sums[7]
	for k, offset := range words {
		x, w := *(*float32)(unsafe.Add(row, offset)), (*floatSums)(unsafe.Add(p.Weights, k*p.WeightStep))
		s0, s1, s2, s3 = s0+x*w[0], s1+x*w[1], s2+x*w[2], s3+x*w[3]
		s4, s5, s6, s7 = s4+x*w[4], s5+x*w[5], s6+x*w[6], s7+x*w[7]
	}
	*sums = floatSums{s0, s1, s2, s3, s4, s5, s6, s7}
}

func sumPairs(sums *intSums, p *Product, row unsafe.Pointer, words []int) {
	for k, offset := range words {
		x, w := (*[2]int16)(unsafe.Add(row, offset)), (*[portableLanes][2]int16)(unsafe.Add(p.Weights, k*p.WeightStep))
		first, second := int32(x[0]), int32(x[1])
		for lane := range sums {
			sums[lane] += first*int32(w[lane][0]) + second*int32(w[lane][1])
		}
	}
}

func sumLanewise(sums *floatSums, p *Product, row unsafe.Pointer, words []int) {
	for k, offset := range words {
		x, w := (*floatSums)(unsafe.Add(row, offset)), (*floatSums)(unsafe.Add(p.Weights, k*p.WeightStep))
		for lane := range sums {
			sums[lane] += x[lane] * w[lane]
		}
	}
}

func greatest[Word float32 | int32, T float32 | int8 | uint8](sums *[portableLanes]Word, _ *Product, row unsafe.Pointer, words []int) {
	best := unsafe.Slice((*T)(unsafe.Pointer(sums)), unsafe.Sizeof(*sums)/unsafe.Sizeof(T(0)))
	for _, offset := range words {
		for i, x := range unsafe.Slice((*T)(unsafe.Add(row, offset)), len(best)) {
			best[i] = max(best[i], x)
		}
	}
}

func portableBlocks() map[string]Kernel {
	return map[string]Kernel{
		RowSum:       folding(func(x []float32) float32 { return float32(sum(x, func(x float64) float64 { return x })) }),
		RowMax:       folding(slices.Max[[]float32]),
		RowMin:       folding(slices.Min[[]float32]),
		Softmax:      mapping(softmax),
		LogSoftmax:   mapping(logSoftmax),
		NormalizeRMS: mapping(func(b *Block, dst, x []float32) { standardize(b, dst, x, 0) }),
		Normalize: mapping(func(b *Block, dst, x []float32) {
			standardize(b, dst, x, sum(x, func(x float64) float64 { return x })/float64(len(x)))
		}),
		Weigh:  weigh,
		Colour: colour,
		AddScaled: func(b *Block) {
			binary(func(x, y float32) float32 { return min(max(expr.FMA32(y, b.Factor, x), b.Lo), b.Hi) })(b)
		},
	}
}
