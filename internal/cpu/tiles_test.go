package cpu

import (
	"slices"
	"unsafe"

	"github.com/octane/octane/internal/cpu/simd"
)

// sets are those that this processor runs. Where it lacks only AMX, a model of
// those kernels stands in, so that the code around them is tested.
func sets() []*simd.Set {
	all := simd.Available()
	if all[0].Name != "avx512vnni" {
		return all
	}
	modelled := *all[0]
	modelled.Name, modelled.Tiles = "modelled amx", map[simd.TileShape]func(*simd.TileProduct){}
	for i := range 8 {
		shape := simd.TileShape{Signed: i&4 > 0, Groups: 1 + i&2/2, Vectors: 1 + i&1}
		modelled.Tiles[shape] = func(p *simd.TileProduct) { modelTiles(p, shape) }
	}
	return append(slices.Clone(all), &modelled)
}

func modelTiles(p *simd.TileProduct, shape simd.TileShape) {
	groups := unsafe.Slice(p.Groups, p.Blocks*shape.Groups)
	for row := range len(groups) * simd.GroupRows {
		sums := sliceAt[int32](unsafe.Add(p.Dst, row*simd.TileSumBytes), 16*shape.Vectors)
		clear(sums)
		for step, offset := range unsafe.Slice(p.Words, p.WordBytes/8) {
			data := unsafe.Add(p.Data, groups[row/simd.GroupRows]+row%simd.GroupRows*p.Stride+offset)
			for k, code := range sliceAt[uint8](data, wordBytes*simd.StepWords) {
				x := int32(code)
				if shape.Signed {
					x = int32(int8(code))
				}
				for column, w := range sliceAt[[4]int8](unsafe.Add(p.Weights, (step*simd.StepWords+k/4)*p.WeightStep), len(sums)) {
					sums[column] += x * int32(w[k%4])
				}
			}
		}
	}
}
