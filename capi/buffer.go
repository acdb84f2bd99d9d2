package main

// #include "bridge.h"
import "C"

import (
	"io"

	"github.com/octane/octane"
)

// buffer is a Buffer that is closed with its handle, unless it is a view.
type buffer struct {
	*octane.Buffer
	isView bool
}

func (b buffer) Close() error {
	if b.isView {
		return nil
	}
	return b.Buffer.Close()
}

func findBuffer(handle C.octane_buffer) *octane.Buffer {
	return find[buffer](handle, "a buffer").Buffer
}

func findPool(handle C.octane_pool) *octane.Pool { return find[*octane.Pool](handle, "a pool") }

func openDevice(name *C.const_char) octane.Device {
	return must(octane.OpenDevice(C.GoString(name)))
}

func newBuffer(allocate func(octane.DType, octane.Shape) (*octane.Buffer, error), t C.octane_type, count C.size_t) buffer {
	return buffer{Buffer: must(allocate(must(dtypeOf(t)), octane.Shape{size(count)}))}
}

//export octane_alloc
func octane_alloc(device *C.const_char, t C.octane_type, count C.size_t, to *C.octane_buffer) C.octane_status {
	return create(to, func() io.Closer { return newBuffer(openDevice(device).Alloc, t, count) })
}

//export octane_alloc_pinned
func octane_alloc_pinned(device *C.const_char, t C.octane_type, count C.size_t, to *C.octane_buffer) C.octane_status {
	return create(to, func() io.Closer { return newBuffer(openDevice(device).AllocPinned, t, count) })
}

//export octane_pool_create
func octane_pool_create(device *C.const_char, to *C.octane_pool) C.octane_status {
	return create(to, func() io.Closer { return openDevice(device).NewPool() })
}

//export octane_pool_alloc
func octane_pool_alloc(pool C.octane_pool, t C.octane_type, count C.size_t, to *C.octane_buffer) C.octane_status {
	return create(to, func() io.Closer { return newBuffer(findPool(pool).Alloc, t, count) })
}

//export octane_pool_trim
func octane_pool_trim(pool C.octane_pool) C.octane_status {
	return guard(func() { check(findPool(pool).Trim()) })
}

//export octane_wrap_pointer
func octane_wrap_pointer(device *C.const_char, address C.uint64_t, t C.octane_type, count C.size_t, to *C.octane_buffer) C.octane_status {
	return create(to, func() io.Closer {
		return buffer{Buffer: must(openDevice(device).WrapPointer(uint64(address), must(dtypeOf(t)), octane.Shape{size(count)}))}
	})
}

//export octane_view
func octane_view(of C.octane_buffer, offset C.size_t, t C.octane_type, count C.size_t, to *C.octane_buffer) C.octane_status {
	return create(to, func() io.Closer {
		return buffer{must(findBuffer(of).View(size(offset), must(dtypeOf(t)), octane.Shape{size(count)})), true}
	})
}

//export octane_address
func octane_address(handle C.octane_handle, address *C.uint64_t) C.octane_status {
	return guard(func() {
		if s, ok := find[any](handle, "a buffer or a stream").(*octane.Stream); ok {
			*required(address, "address") = C.uint64_t(s.Handle())
		} else {
			*required(address, "address") = C.uint64_t(findBuffer(handle).Address())
		}
	})
}
