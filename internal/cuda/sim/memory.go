package sim

import (
	"bytes"
	"fmt"
	"slices"
	"sort"
	"unsafe"

	"github.com/octane/octane/internal/cuda/driver"
)

// Who last wrote a byte.
const (
	nobody byte = iota
	host
	kernel
)

// poison fills memory that nobody wrote. As a float of any size, it is NaN.
const poison = 0xff

type allocation struct {
	base          uint64
	data, writers []byte
}

// memory is the global address space. Addresses are never reused, and allocations lie far apart.
type memory struct {
	allocations []*allocation // by address
	recent      *allocation
	made, used  int
}

func (m *memory) add(data []byte, writer byte) driver.Pointer {
	const first, spacing, alignment = 1 << 44, 1 << 33, 256 // the driver promises no wider alignment
	m.made++
	m.used += len(data)
	a := &allocation{uint64(first + m.made*spacing + alignment), data, bytes.Repeat([]byte{writer}, len(data))}
	m.allocations = append(m.allocations, a)
	return driver.Pointer(a.base)
}

func (m *memory) remove(matches func(*allocation) bool) {
	i := slices.IndexFunc(m.allocations, matches)
	if i < 0 {
		fail("freeing memory that is not allocated")
	}
	m.used -= len(m.allocations[i].data)
	m.allocations, m.recent = slices.Delete(m.allocations, i, i+1), nil
}

func (m *memory) find(address uint64, size int) *allocation {
	a := m.recent
	if a == nil || address-a.base >= uint64(len(a.data)) {
		const reach = 1 << 32
		i := sort.Search(len(m.allocations), func(i int) bool { return m.allocations[i].base+reach > address })
		if i == len(m.allocations) || m.allocations[i].base-reach > address {
			fail("address %#x is out of bounds of every allocation", address)
		}
		a = m.allocations[i]
		m.recent = a
	}
	if offset := int(address - a.base); offset < 0 || offset+size > len(a.data) {
		fail("%d bytes at offset %d are out of bounds of an allocation of %d", size, offset, len(a.data))
	}
	return a
}

func (m *memory) span(address uint64, size int) (data, writers []byte) {
	if size == 0 {
		return nil, nil
	}
	a := m.find(address, size)
	return a.data[address-a.base:][:size], a.writers[address-a.base:][:size]
}

func fill(span []byte, value byte) {
	for i := range span {
		span[i] = value
	}
}

// Alloc implements driver.Device.
func (d *Device) Alloc(size int) (driver.Pointer, error) {
	d.lock.Lock()
	defer d.lock.Unlock()
	if size < 0 || size > d.properties.MemoryBytes-d.memory.used {
		return 0, fmt.Errorf("allocating %d bytes: %w", size, driver.ErrOutOfMemory)
	}
	return d.memory.add(bytes.Repeat([]byte{poison}, max(size, 1)), nobody), nil
}

// Free implements driver.Device.
func (d *Device) Free(p driver.Pointer) error {
	return d.call(func() { d.memory.remove(func(a *allocation) bool { return a.base == uint64(p) }) })
}

// Allocation implements driver.Device.
func (d *Device) Allocation(p driver.Pointer) (base driver.Pointer, size int, err error) {
	err = d.call(func() {
		a := d.memory.find(uint64(p), 1)
		base, size = driver.Pointer(a.base), len(a.data)
	})
	return base, size, err
}

// MemoryFree implements driver.Device.
func (d *Device) MemoryFree() (free int, err error) {
	err = d.call(func() { free = d.properties.MemoryBytes - d.memory.used })
	return free, err
}

// AllocPinned implements driver.Device. The host's writes cannot be seen, so all of it counts as written.
func (d *Device) AllocPinned(size int) (data []byte, p driver.Pointer, err error) {
	const aligned = 64 // Go aligns nothing in the smallest objects
	data = bytes.Repeat([]byte{poison}, max(size, aligned))
	err = d.call(func() { p = d.memory.add(data[:max(size, 1)], host) })
	return data[:size], p, err
}

// FreePinned implements driver.Device.
func (d *Device) FreePinned(data []byte) error {
	return d.call(func() { d.memory.remove(func(a *allocation) bool { return &a.data[0] == unsafe.SliceData(data) }) })
}

// Pin implements driver.Device.
func (d *Device) Pin(data []byte) error {
	return d.call(func() {
		if len(data) == 0 || d.pinned[&data[0]] {
			fail("the memory is empty or pinned already")
		}
		d.pinned[&data[0]] = true
	})
}

// Unpin implements driver.Device.
func (d *Device) Unpin(data []byte) error {
	return d.call(func() {
		if !d.pinned[unsafe.SliceData(data)] {
			fail("the memory is not pinned")
		}
		delete(d.pinned, unsafe.SliceData(data))
	})
}

// Upload implements driver.Device.
func (d *Device) Upload(to driver.Pointer, from []byte, s driver.Stream) error {
	return d.enqueue(s, func() {
		data, writers := d.memory.span(uint64(to), len(from))
		copy(data, from)
		fill(writers, host)
	})
}

// Download implements driver.Device. Bytes that nothing wrote arrive as 0xff.
func (d *Device) Download(to []byte, from driver.Pointer, s driver.Stream) error {
	return d.enqueue(s, func() {
		data, _ := d.memory.span(uint64(from), len(to))
		copy(to, data)
	})
}

// Copy implements driver.Device.
func (d *Device) Copy(to, from driver.Pointer, size int, s driver.Stream) error {
	return d.enqueue(s, func() {
		data, writers := d.memory.span(uint64(to), size)
		source, sourceWriters := d.memory.span(uint64(from), size)
		copy(data, source)
		for i, writer := range sourceWriters {
			writers[i] = min(writer, host)
		}
	})
}

// Fill implements driver.Device.
func (d *Device) Fill(to driver.Pointer, value byte, size int, s driver.Stream) error {
	return d.enqueue(s, func() {
		data, writers := d.memory.span(uint64(to), size)
		fill(data, value)
		fill(writers, host)
	})
}
