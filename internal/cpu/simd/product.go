package simd

import "unsafe"

// Form says what a Product does with its data and weights, which come in words of 32 bits.
type Form uint8

// The first four multiply a word of data by a row of weights. The others take a
// row of data, of which each lane feeds only its own sum.
const (
	Floats        Form = iota // float32 by float32
	Pairs                     // two int16 by two int16, summed in int32
	NarrowPairs               // Pairs, with each weight stored as an int8
	Quads                     // four uint8 by four int8, summed in int32
	Lanewise                  // float32 by float32
	Sums                      // int32, with no weights
	Greatest                  // the maximum of float32, with no weights
	GreatestInt8              // the same for each of a word's four bytes
	GreatestUint8             // likewise
)

func (f Form) String() string {
	return [...]string{"floats", "pairs", "narrow pairs", "quads", "lanewise", "sums", "float32", "int8", "uint8"}[f]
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
	Clamps      int // if not zero, the result is then limited to Lo and Hi
	Lo, Hi      float32

	// The kernel fetches into the cache from Prefetch on, PrefetchStep bytes for each word of each tile.
	Prefetch     uintptr
	PrefetchStep int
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

// Run computes the rows at the given offsets. It changes p's Rows, Tiles, Initial and Dst.
func (m Multiplier) Run(p *Product, rows, words []int) {
	p.Words, p.WordBytes = &words[0], len(words)*int(unsafe.Sizeof(words[0]))
	for _, kernel := range m {
		if len(rows) < kernel.height {
			continue
		}
		p.Rows, p.Tiles = &rows[0], int(uint32(len(rows))/uint32(kernel.height))
		kernel.run(p)
		done := p.Tiles * kernel.height
		if rows = rows[done:]; len(rows) == 0 {
			return
		}
		p.Initial, p.Dst = unsafe.Add(p.Initial, done*p.InitialStride), unsafe.Add(p.Dst, done*p.DstStride)
	}
}
