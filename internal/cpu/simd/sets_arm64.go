package simd

import "golang.org/x/sys/cpu"

func native() []*Set {
	neon := &Set{Name: "neon", Lanes: 4, TileWidth: 4, Codes: Pairs, kernels: neonKernels()}
	if !cpu.ARM64.HasASIMDDP {
		return []*Set{neon}
	}
	dots := neon.extend("neondot", Quads, neondotKernels())
	dots.SignedQuads = true
	return []*Set{dots, neon}
}
