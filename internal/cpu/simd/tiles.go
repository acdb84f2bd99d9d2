package simd

import "unsafe"

// The shape of a TileProduct.
const (
	GroupRows    = 16  // evenly spaced rows of data
	StepWords    = 16  // adjacent words of a row
	TileSumBytes = 256 // between rows of sums
)

// TileProduct is a product of codes for Intel's AMX, which works on groups of rows and steps of words.
// Step k of row i of group g lies at Data + Groups[g] + i*Stride + Words[k]. The weights are those of
// the form Quads. Dst gets the bare sums, which the form Sums completes.
type TileProduct struct {
	Data          unsafe.Pointer
	Groups, Words *int
	WordBytes     int
	Blocks        int // of as many groups as the kernel takes
	Stride        int
	Weights, Dst  unsafe.Pointer
	WeightStep    int

	Prefetch     uintptr
	PrefetchStep int

	Configuration *[64]byte
	Found         [64]byte
}

// TileShape picks the kernel of a TileProduct.
type TileShape struct {
	Signed          bool // the data is int8
	Groups, Vectors int  // one or two
}

// tileConfiguration gives each of the eight registers 16 rows of 64 bytes.
var tileConfiguration = func() *[64]byte {
	c := [64]byte{0: 1}
	for i := range 8 {
		c[16+2*i], c[48+i] = StepWords*4, GroupRows
	}
	return &c
}()

// MultiplyTiles runs p, whose Data, Stride, Weights, WeightStep and Dst are set. Meanwhile it prefetches as many weights again.
func (s *Set) MultiplyTiles(p *TileProduct, signed bool, vectors int, groups, steps []int) {
	const vectorBytes, mostPrefetched = 64, 512
	weights, dst, pairs := p.Weights, p.Dst, len(groups)/2
	p.Words, p.WordBytes, p.Configuration = &steps[0], len(steps)*int(unsafe.Sizeof(steps[0])), tileConfiguration
	p.Prefetch = uintptr(weights) + uintptr(len(steps)*StepWords*p.WeightStep)
	p.PrefetchStep = min(mostPrefetched, 2*StepWords*vectorBytes/max(pairs, 1))
	for column := 0; column < vectors; column += 2 {
		width := min(2, vectors-column)
		p.Weights, p.Dst = unsafe.Add(weights, column*vectorBytes), unsafe.Add(dst, column*vectorBytes)
		if pairs > 0 {
			p.Groups, p.Blocks = &groups[0], pairs
			s.Tiles[TileShape{signed, 2, width}](p)
			p.Prefetch += uintptr(pairs * len(steps) * p.PrefetchStep)
		}
		if len(groups) > 2*pairs {
			p.Groups, p.Blocks, p.Dst = &groups[2*pairs], 1, unsafe.Add(p.Dst, 2*pairs*GroupRows*TileSumBytes)
			s.Tiles[TileShape{signed, 1, width}](p)
		}
	}
}
