package octane

import (
	"errors"
	"fmt"

	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/exec"
	"github.com/octane/octane/internal/queue"
	"github.com/octane/octane/internal/tensor"
)

// Buffer is room for elements of one type, in a device's memory or in pinned host memory. It has no shape:
// a run uses as much of it as that run's shapes need. It is safe for concurrent use.
type Buffer struct {
	*block
	dtype         DType
	offset, bytes int
}

// block is what a buffer shares with its views.
type block struct {
	memory          memory
	device          Device
	pinned, foreign bool
	jobs            *queue.Resource
	release         func(*block) error // called once, when it is closed
}

// Alloc returns a buffer with room for a tensor. Its contents are undefined.
func (d Device) Alloc(dtype DType, shape Shape) (*Buffer, error) {
	return d.newBuffer(dtype, shape, d.allocate, afterJobs(d.free))
}

// AllocPinned returns a buffer of zeros in page-locked host memory, which Stream.Copy
// moves to and from the device, or any other GPU, without waiting. Buffer.Tensor gives access to it.
func (d Device) AllocPinned(dtype DType, shape Shape) (*Buffer, error) {
	b, err := d.newBuffer(dtype, shape, d.allocatePinned, afterJobs(d.freePinned))
	if err == nil {
		b.pinned = true
	}
	return b, err
}

// WrapPointer returns a buffer for GPU memory that another library owns, and that Close leaves alone.
// Each use asks the driver whether the memory is still allocated and large enough. The driver knows
// nothing of types, nor of how an allocator such as PyTorch's divides and reuses what it was given.
func (d Device) WrapPointer(address uint64, dtype DType, shape Shape) (*Buffer, error) {
	b, err := d.newBuffer(dtype, shape, func(bytes int) (memory, error) {
		if gpu, err := d.gpu(); gpu == nil {
			return memory{}, errors.Join(err, errors.New("only a GPU's pointers can be wrapped; on the CPU, give Context.Run your own tensors"))
		}
		if address%uint64(dtype.Size()) != 0 {
			return memory{}, fmt.Errorf("address %#x is not aligned for %v", address, dtype)
		}
		span := exec.Span{Address: address, Bytes: bytes}
		return memory{Span: span}, d.checkForeign(span)
	}, func(*block) error { return nil })
	if err == nil {
		b.foreign = true
	}
	return b, err
}

func (d Device) newBuffer(dtype DType, shape Shape, allocate func(bytes int) (memory, error), release func(*block) error) (*Buffer, error) {
	bytes, err := tensor.SizeOf(dtype, shape)
	if err != nil {
		return nil, err
	}
	m, err := allocate(bytes)
	if err != nil {
		return nil, err
	}
	return &Buffer{block: &block{memory: m, device: d, jobs: queue.NewResource(), release: release}, dtype: dtype, bytes: bytes}, nil
}

func afterJobs(free func(memory) error) func(*block) error {
	return func(b *block) error {
		b.jobs.Wait()
		return free(b.memory)
	}
}

// DType is the type of the elements.
func (b *Buffer) DType() DType { return b.dtype }

// Len is the number of elements that there is room for.
func (b *Buffer) Len() int { return b.bytes / b.dtype.Size() }

// Address is where the buffer starts, for another library's kernels. Octane cannot know of their work:
// let it finish before the buffer is closed.
func (b *Buffer) Address() uint64 { return b.memory.Address + uint64(b.offset) }

// View returns a buffer for part of b's memory, from an offset in bytes on. Closing either closes both.
func (b *Buffer) View(offset int, dtype DType, shape Shape) (*Buffer, error) {
	bytes, err := tensor.SizeOf(dtype, shape)
	switch {
	case err != nil:
		return nil, err
	case b.jobs.Closed():
		return nil, queue.ClosedError("the buffer")
	case offset < 0 || bytes > b.bytes-offset:
		return nil, fmt.Errorf("%v %v takes %d bytes, which a buffer of %d does not have at offset %d", dtype, shape, bytes, b.bytes, offset)
	case (b.Address()+uint64(offset))%uint64(dtype.Size()) != 0:
		return nil, fmt.Errorf("offset %d is not aligned for %v", offset, dtype)
	}
	return &Buffer{b.block, dtype, b.offset + offset, bytes}, nil
}

// Tensor waits for the copies that use a pinned buffer, and returns its first elements as a tensor that
// shares its memory. Leave the tensor alone while later copies are in flight. It stays valid after Close.
func (b *Buffer) Tensor(shape Shape) (*Tensor, error) {
	if !b.pinned {
		return nil, fmt.Errorf("the buffer is in the memory of %s; use Stream.Download, or copy it to a pinned buffer", b.device.Name)
	}
	view, err := b.View(0, b.dtype, shape)
	if err != nil {
		return nil, err
	}
	b.jobs.Wait()
	return tensor.FromBytes(b.dtype, shape, view.hostBytes())
}

// Close frees the memory, first waiting for the work that uses it. A pool's
// buffer and a wrapped pointer do not wait. It may be called again.
func (b *Buffer) Close() error {
	if !b.jobs.Close() {
		return nil
	}
	return b.release(b.block)
}

// check refuses a buffer that work on the device cannot use. Whether it is closed is settled when that work is submitted.
func (b *Buffer) check(device Device, name string) error {
	switch {
	case b == nil || b.block == nil:
		return fmt.Errorf("%s is nil", name)
	case b.device.Name != device.Name && !b.pinnedFor(device):
		return fmt.Errorf("%s belongs to %s, but the work is for %s; allocate it there", name, b.device.Name, device.Name)
	case b.foreign:
		if err := device.checkForeign(b.span()); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// pinnedFor reports whether a GPU can copy this host memory: what is locked for one GPU is locked for all.
func (b *Buffer) pinnedFor(device Device) bool {
	return b.pinned && b.device.Name != "cpu" && device.Name != "cpu"
}

func (b *Buffer) span() exec.Span { return exec.Span{Address: b.Address(), Bytes: b.bytes} }

func (b *Buffer) pointer() driver.Pointer { return driver.Pointer(b.Address()) }

// hostBytes is nil for a GPU's memory.
func (b *Buffer) hostBytes() []byte {
	if b.memory.host == nil {
		return nil
	}
	return b.memory.host[b.offset:][:b.bytes]
}
