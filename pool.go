package octane

import (
	"errors"
	"math/bits"
	"slices"
	"sync"

	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/queue"
)

// Pool keeps the memory of its closed buffers for later ones, since a GPU is slow to allocate and to free.
// It hands memory out again only once no stream uses it. It is safe for concurrent use.
type Pool struct {
	device Device

	mu     sync.Mutex
	closed bool
	held   map[int][]*block // by size, oldest first
}

// NewPool returns an empty pool of the device's memory.
func (d Device) NewPool() *Pool { return &Pool{device: d, held: map[int][]*block{}} }

// Alloc is Device.Alloc from the pool.
func (p *Pool) Alloc(dtype DType, shape Shape) (*Buffer, error) {
	return p.device.newBuffer(dtype, shape, p.take, p.keep)
}

// sizeClass rounds a size up by at most an eighth, so that similar sizes share memory.
func sizeClass(bytes int) int {
	return plan.RoundUp(max(bytes, 1), max(plan.BufferAlign, 1<<bits.Len(uint(bytes))/16))
}

func (p *Pool) take(bytes int) (memory, error) {
	bytes = sizeClass(bytes)
	if m, found, err := p.reuse(bytes); found || err != nil {
		return m, err
	}
	m, err := p.device.allocate(bytes)
	if _, full := errors.AsType[*OutOfMemoryError](err); full && p.Trim() == nil {
		return p.device.allocate(bytes)
	}
	return m, err
}

func (p *Pool) reuse(bytes int) (m memory, found bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return m, false, queue.ClosedError("the pool")
	}
	for i, b := range p.held[bytes] {
		if b.jobs.Idle() {
			p.held[bytes] = slices.Delete(p.held[bytes], i, i+1)
			return b.memory, true, nil
		}
	}
	return m, false, nil
}

func (p *Pool) keep(b *block) error {
	p.mu.Lock()
	closed := p.closed
	if !closed {
		p.held[b.memory.Bytes] = append(p.held[b.memory.Bytes], b)
	}
	p.mu.Unlock()
	if closed {
		return afterJobs(p.device.free)(b)
	}
	return nil
}

// Trim frees the memory that the pool holds for later, first waiting for the work that uses it.
func (p *Pool) Trim() (err error) {
	p.mu.Lock()
	held := p.held
	p.held = map[int][]*block{}
	p.mu.Unlock()
	for _, blocks := range held {
		for _, b := range blocks {
			err = errors.Join(err, afterJobs(p.device.free)(b))
		}
	}
	return err
}

// Close trims the pool for good. Its open buffers stay valid until they are closed. It may be called again.
func (p *Pool) Close() error {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	return p.Trim()
}
