//go:build unix

package cpu

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// guarded copies x to where writing it, or reading a byte past it, is a fault.
func guarded(t *testing.T, x *tensor.Tensor) *tensor.Tensor {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	end := plan.RoundUp(len(x.Bytes())+1, os.Getpagesize())
	memory, err := unix.Mmap(-1, 0, end+os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	must(err)
	t.Cleanup(func() { must(unix.Munmap(memory)) })
	data := memory[end-len(x.Bytes()) : end : end]
	copy(data, x.Bytes())
	must(unix.Mprotect(memory[:end], unix.PROT_READ))
	must(unix.Mprotect(memory[end:], unix.PROT_NONE))
	x, err = tensor.FromBytes(x.DType(), x.Shape(), data)
	must(err)
	return x
}
