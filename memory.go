package octane

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/exec"
	"github.com/octane/octane/internal/plan"
)

// memory is one allocation. What the host can address is Go's, so that a slice of it is harmless for as long as it is kept.
type memory struct {
	exec.Span
	host []byte // nil in a GPU's memory
}

// pinned keeps page-locked memory from the garbage collector, even if its buffer is never closed.
var pinned sync.Map

func (d Device) allocate(bytes int) (memory, error) {
	gpu, err := d.gpu()
	if err != nil {
		return memory{}, err
	}
	if gpu == nil {
		return hostMemory(bytes, plan.BufferAlign)
	}
	address, err := gpu.Alloc(bytes)
	if errors.Is(err, driver.ErrOutOfMemory) {
		available, _ := gpu.MemoryFree()
		err = &OutOfMemoryError{Device: d.Name, Needed: bytes, Available: available}
	}
	return memory{Address: uint64(address), Bytes: bytes}, err
}

func (d Device) free(m memory) error {
	if gpu, _ := d.gpu(); gpu != nil {
		return gpu.Free(driver.Pointer(m.Address))
	}
	return nil
}

// allocatePinned returns whole pages, since the driver refuses to lock a page twice.
func (d Device) allocatePinned(bytes int) (memory, error) {
	gpu, err := d.gpu()
	if err != nil {
		return memory{}, err
	}
	m, err := hostMemory(plan.RoundUp(max(bytes, 1), os.Getpagesize()), os.Getpagesize())
	if err != nil || gpu == nil {
		return m, err
	}
	if err := gpu.Pin(m.host); err != nil {
		return m, fmt.Errorf("cannot lock %d bytes of host memory: %w", m.Bytes, err)
	}
	pinned.Store(m.Address, m.host)
	return m, nil
}

func (d Device) freePinned(m memory) error {
	gpu, _ := d.gpu()
	if gpu == nil {
		return nil
	}
	defer pinned.Delete(m.Address)
	return gpu.Unpin(m.host)
}

func hostMemory(bytes, alignment int) (memory, error) {
	if err := backend.CheckHostMemory(bytes); err != nil {
		return memory{}, err
	}
	room := make([]byte, bytes+alignment)
	address := exec.SpanOfBytes(room).Address
	skipped := -address % uint64(alignment)
	return memory{exec.Span{Address: address + skipped, Bytes: bytes}, room[skipped:][:bytes:bytes]}, nil
}

// checkForeign asks the driver whether a range of addresses lies in one allocation that the GPU can reach.
func (d Device) checkForeign(span exec.Span) error {
	if span.Bytes == 0 {
		return nil
	}
	gpu, _ := d.gpu()
	base, bytes, err := gpu.Allocation(driver.Pointer(span.Address))
	if err != nil {
		return fmt.Errorf("address %#x is not in memory of %s: it was freed, or belongs to the host or another GPU", span.Address, d.Name)
	}
	if room := bytes - int(span.Address-uint64(base)); room < span.Bytes {
		return fmt.Errorf("address %#x has room for %d bytes, but %d are needed; allocate more", span.Address, room, span.Bytes)
	}
	return nil
}
