package simd

import (
	"slices"

	"golang.org/x/sys/cpu"
)

func native() []*Set {
	x := cpu.X86
	if !x.HasAVX2 || !x.HasFMA || !x.HasBMI2 { // whatever has these has F16C
		return nil
	}
	avx2 := &Set{Name: "avx2", Lanes: 8, TileWidth: 2, Codes: Pairs, kernels: avx2Kernels()}
	sets := []*Set{avx2}
	if x.HasAVXVNNI {
		sets = append(sets, avx2.extend("avxvnni", Quads, avxvnniKernels()))
	}
	if x.HasAVX512F && x.HasAVX512BW && x.HasAVX512DQ && x.HasAVX512VL {
		avx512 := &Set{Name: "avx512", Lanes: 16, TileWidth: 4, Codes: Pairs, Masks: true, Narrow: avx2, kernels: avx512Kernels()}
		sets = append(sets, avx512)
		if x.HasAVX512VNNI {
			sets = append(sets, avx512.extend("avx512vnni", Quads, avx512vnniKernels()))
			if x.HasAMXTile && x.HasAMXInt8 && permitTiles() {
				sets = append(sets, sets[len(sets)-1].extend("amx", Quads, amxKernels()))
			}
		}
	}
	slices.Reverse(sets)
	return sets
}
