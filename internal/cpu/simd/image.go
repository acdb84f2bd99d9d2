package simd

// Every set has these kernels, which work on the bytes of images. Named finds them.
const (
	// Weigh stores one row: the sum of A's rows, each times its int32 in Table, which has WeightBits fraction bits.
	Weigh = "weigh"
	// Colour makes opaque RGBA pixels from the planes A, B and C, by the ColourMatrix in Table.
	Colour = "colour"
)

// WeightBits is the precision of Weigh.
const WeightBits = 22

// ColourMatrix has, for each channel, a constant and a factor for each plane, with 16 fraction bits.
type ColourMatrix [3][4]int32

func pixelByte(v int32) uint8 { return uint8(min(max(v, 0), 255)) }

func weigh(b *Block) {
	dst, weights := row[uint8](b.Dst, 0, b.Columns), row[int32](b.Table, 0, b.Rows)
	src := row[uint8](b.A, 0, (b.Rows-1)*b.AStride+b.Columns)
	for x := range dst {
		sum := int32(1 << (WeightBits - 1))
		for i, w := range weights {
			sum += w * int32(src[i*b.AStride+x])
		}
		dst[x] = pixelByte(sum >> WeightBits)
	}
}

func colour(b *Block) {
	m := (*ColourMatrix)(b.Table)
	ternary(func(x, y, z uint8) [4]uint8 {
		pixel := [4]uint8{3: 255}
		for c, f := range m {
			pixel[c] = pixelByte((f[0] + f[1]*int32(x) + f[2]*int32(y) + f[3]*int32(z)) >> 16)
		}
		return pixel
	})(b)
}
