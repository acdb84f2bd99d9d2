package simd

import (
	"math"
	"unsafe"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/tensor"
)

// Form says what a Product does with its data and weights, which come in words of 32 bits.
type Form uint8

// The first four multiply a word of data by a row of weights. The others take a
// row of data, of which each lane feeds only its own sum.
const (
	Floats        Form = iota // float32 by float32
	Pairs                     // two int16 by two int16, summed in int32
	NarrowPairs               // Pairs, with each weight stored as an int8
	Quads                     // four codes by four int8, summed in int32
	Lanewise                  // float32 by float32
	Sums                      // int32, with no weights
	Greatest                  // the maximum of float32, with no weights
	GreatestInt8              // the same for each of a word's four bytes
	GreatestUint8             // likewise
)

func (f Form) String() string {
	return [...]string{"floats", "pairs", "narrow pairs", "quads", "lanewise", "sums", "greatest", "greatest int8", "greatest uint8"}[f]
}

type tile struct {
	form          Form
	height, width int
}

// Product describes a matrix product whose left operand is found through two
// tables: word k of row i lies at Data + Rows[i] + Words[k]. That covers any
// convolution without unrolling its input. Offsets and strides are in bytes.
type Product struct {
	Data        unsafe.Pointer
	Rows, Words *int
	WordBytes   int // the size of the table Words
	Tiles       int

	Weights    unsafe.Pointer // a row for each word
	WeightStep int

	// The sums start from Initial and end in Dst, which may be the same.
	Initial, Dst             unsafe.Pointer
	InitialStride, DstStride int

	// Unless Scale is nil, each sum becomes FMA(float32(sum), Scale, Bias), by column.
	Scale, Bias unsafe.Pointer
	Ending
	Residual       unsafe.Pointer
	ResidualStride int

	// Where the Set has Masks, only the columns whose bits are set are stored. LastLanes has those of the last vector.
	Columns, LastLanes uint64

	// The kernel fetches into the cache from Prefetch on, PrefetchStep bytes for each word of each tile.
	Prefetch     uintptr
	PrefetchStep int
}

// Ending is the expr.Chain that a Product applies last. The zero value stores the results as they are.
type Ending struct {
	ResidualType, CodeType int // each a tensor.DType, or zero
	Clamps                 int
	Factor, Lo, Hi         float32
}

// Ending converts c, if the form's kernels can apply it. They take results that become codes to lie within int32.
func (s *Set) Ending(form Form, c expr.Chain) (Ending, bool) {
	e := Ending{ResidualType: int(c.ResidualType), Factor: c.Factor, Lo: c.Lo, Hi: c.Hi}
	lo, hi := math.Inf(-1), math.Inf(1)
	if c.Type.IsQuantized() {
		least, most := c.Type.Limits()
		e.CodeType, lo, hi = int(c.Type), float64(least), float64(most)
	}
	if float64(c.Lo) > lo || float64(c.Hi) < hi {
		e.Clamps = 1
	}
	switch plain := c.Type == tensor.Float32; {
	case form >= Greatest || c.Lo != c.Lo || c.Hi != c.Hi:
		return e, false
	case s.Name == portableName:
		return e, plain && c.Residual == 0
	case form == Floats || form == Lanewise:
		return e, plain && (c.Residual == 0 || c.ResidualType == tensor.Float32)
	default:
		return e, (plain || c.Type.IsQuantized()) && (c.Residual == 0 || c.ResidualType.IsQuantized())
	}
}

// Multiplier is the kernels of one form and width, the tallest first.
type Multiplier []tileKernel

type tileKernel struct {
	height int
	run    func(*Product)
}

// MaxTileHeight is the most rows that a kernel keeps in registers.
const MaxTileHeight = 8

// Multiplier returns the kernels for rows of width vectors, or nil if s lacks the form.
func (s *Set) Multiplier(form Form, width int) Multiplier {
	var m Multiplier
	for height := MaxTileHeight; height > 0; height-- {
		if run := s.products[tile{form, height, width}]; run != nil {
			m = append(m, tileKernel{height, run})
		}
	}
	return m
}

// Height is the number of rows that m takes at once.
func (m Multiplier) Height() int { return m[0].height }

// Run computes the rows at the given offsets, and meanwhile prefetches as many weights again. It advances p's pointers.
func (m Multiplier) Run(p *Product, rows, words []int) {
	p.Words, p.WordBytes = &words[0], len(words)*int(unsafe.Sizeof(words[0]))
	// Eight rows are better taken as two fours than as a six and two ones.
	tall := uint32(m[0].height)
	tiles, rest := uint32(len(rows))/tall, uint32(len(rows))%tall
	if tall == 6 && tiles > 0 && rest&^1 == 2 {
		tiles, rest = tiles-1, rest+tall
	}
	p.Prefetch = uintptr(p.Weights) + uintptr(len(words)*p.WeightStep)
	p.PrefetchStep = min(max(p.WeightStep/2, 64), int(uint32(p.WeightStep)/(tiles+max(rest/4, 1-min(tiles, 1))))+1)
	for i, kernel := range m {
		if i > 0 {
			tiles = uint32(len(rows)) / uint32(kernel.height)
		}
		if tiles == 0 {
			continue
		}
		p.Rows, p.Tiles = &rows[0], int(tiles)
		kernel.run(p)
		done := p.Tiles * kernel.height
		if rows = rows[done:]; len(rows) == 0 {
			return
		}
		p.Initial, p.Dst = unsafe.Add(p.Initial, done*p.InitialStride), unsafe.Add(p.Dst, done*p.DstStride)
		if p.Prefetch += uintptr(p.Tiles * len(words) * p.PrefetchStep); p.ResidualType != 0 {
			p.Residual = unsafe.Add(p.Residual, done*p.ResidualStride)
		}
	}
}
