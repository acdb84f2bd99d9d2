package simd

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"unsafe"
)

// Package preprocess checks the fastest set against Pillow. The others must agree with it.
func TestImageKernelsAgree(t *testing.T) {
	const width = 101
	planes := make([]byte, 3*width)
	_, _ = rand.NewChaCha8([32]byte{}).Read(planes)
	tables := map[string]unsafe.Pointer{
		Weigh:  unsafe.Pointer(&[3]int32{-1 << 20, 5 << 20, 12345}),
		Colour: unsafe.Pointer(&ColourMatrix{{-1 << 23, 65536, 0, 91881}, {1 << 23, 76309, -22554, -46802}, {0, 1, 116130, 0}}),
	}
	for name, table := range tables {
		var want []byte
		for _, set := range Available() {
			got := make([]byte, 5*width)
			set.Named(name)(&Block{
				Rows: map[string]int{Weigh: 3, Colour: 1}[name], Columns: width, Dst: unsafe.Pointer(&got[0]), Table: table, AStride: width,
				A: unsafe.Pointer(&planes[0]), B: unsafe.Pointer(&planes[width]), C: unsafe.Pointer(&planes[2*width]),
			})
			if want == nil {
				want = got
			}
			if !bytes.Equal(got, want) {
				t.Errorf("%s of %s gives %v, want %v", name, set.Name, got, want)
			}
		}
	}
}
