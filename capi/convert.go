package main

// #include "bridge.h"
import "C"

import (
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/octane/octane"
	"github.com/octane/octane/internal/tensor"
)

func required[T any](pointer *T, what string) *T {
	if pointer == nil {
		check(fmt.Errorf("%s is NULL", what))
	}
	return pointer
}

// list is C's array as a slice.
func list[T any](first *T, count C.size_t, what string) []T {
	if count == 0 {
		return nil
	}
	return unsafe.Slice(required(first, what), size(count))
}

func size(count C.size_t) int {
	if count > math.MaxInt64>>8 {
		check(fmt.Errorf("the size %d is out of range", int64(count)))
	}
	return int(count)
}

func text(s *C.const_char, what string) string { return C.GoString(required(s, what)) }

func memory(data unsafe.Pointer, bytes C.size_t) []byte {
	return list((*byte)(data), bytes, "the data")
}

// duplicate copies data to C's heap, and ends it with a zero.
func duplicate(data []byte) unsafe.Pointer {
	copied, _ := C.calloc(C.size_t(len(data)+1), 1) // unlike C.malloc, this does not abort when it fails
	if copied == nil {
		check(&octane.OutOfMemoryError{Device: "cpu", Needed: len(data)})
	}
	copy(unsafe.Slice((*byte)(copied), len(data)), data)
	return copied
}

func give(to *C.octane_bytes, data []byte) {
	required(to, "the place for the result")
	*to = C.octane_bytes{data: (*C.char)(duplicate(data)), size: C.size_t(len(data))}
}

// dtypeOf relies on octane.h numbering the types as Go does.
func dtypeOf(t C.octane_type) (octane.DType, error) {
	if t < C.OCTANE_FLOAT32 || t > C.OCTANE_BOOL {
		return 0, fmt.Errorf("%d is not an octane_type", t)
	}
	return octane.DType(t), nil
}

// shapeOf shares t's memory.
func shapeOf(t *C.octane_tensor) (octane.Shape, error) {
	if t.rank < 0 || t.rank > C.OCTANE_MAX_RANK {
		return nil, fmt.Errorf("a rank of %d is out of range", t.rank)
	}
	return unsafe.Slice((*int)(unsafe.Pointer(&t.shape)), t.rank), nil
}

// portOf reads the type and the shape that the caller gave.
func portOf(t *C.octane_tensor) (p octane.Port, err error) {
	if p.DType, err = dtypeOf(t._type); err == nil {
		p.Shape, err = shapeOf(t)
	}
	p.Shape = slices.Clone(p.Shape)
	return p, err
}

func setPort(t *C.octane_tensor, dtype octane.DType, shape octane.Shape) {
	t._type, t.rank = C.octane_type(dtype), C.int32_t(len(shape))
	for i, d := range shape {
		t.shape[i] = C.int64_t(d)
	}
}

// room returns the bytes that a tensor of a port's type and shape takes, if t has them.
func room(t *C.octane_tensor, p octane.Port) (int, error) {
	needed, err := tensor.SizeOf(p.DType, p.Shape)
	switch {
	case err != nil:
		return 0, err
	case needed > 0 && t.data == nil:
		return 0, fmt.Errorf("its data is NULL, but %v %v needs %d bytes", p.DType, p.Shape, needed)
	case t.bytes < C.size_t(needed):
		return 0, fmt.Errorf("it has %d bytes, but %v %v needs %d; allocate it for the whole shape, batch included", t.bytes, p.DType, p.Shape, needed)
	case uintptr(t.data)%uintptr(p.DType.Size()) != 0:
		return 0, fmt.Errorf("its address is not aligned for %v", p.DType)
	}
	return needed, nil
}

// wrapAs views t's memory as a tensor of a port's type and shape.
func wrapAs(t *C.octane_tensor, p octane.Port) (*octane.Tensor, error) {
	needed, err := room(t, p)
	if err != nil {
		return nil, err
	}
	return octane.TensorFromBytes(p.DType, p.Shape, memory(t.data, C.size_t(needed)))
}

func wrap(t *C.octane_tensor) (*octane.Tensor, error) {
	p, err := portOf(t)
	if err != nil {
		return nil, err
	}
	return wrapAs(t, p)
}

// side is an engine's inputs, or its outputs.
type side struct {
	kind  string
	ports []octane.Port
}

// check ends the call if there is an error about a port.
func (s side) check(port int, err error) {
	if err != nil {
		check(fmt.Errorf("%s %q: %w", s.kind, s.ports[port].Name, err))
	}
}

// match returns, for each port, the tensor that the caller gave for it or nil. It reuses matched.
func (s side) match(matched []*C.octane_tensor, first *C.octane_tensor, count C.size_t) []*C.octane_tensor {
	matched = append(matched[:0], make([]*C.octane_tensor, len(s.ports))...)
	if int(count) > len(s.ports) {
		check(fmt.Errorf("%d %ss are given, but the model has %q", count, s.kind, s.names()))
	}
	tensors := list(first, count, "a list of tensors")
	for port := range tensors {
		t := &tensors[port]
		if t.name != nil {
			port = s.find(C.GoString(t.name))
		}
		if matched[port] != nil {
			check(fmt.Errorf("%s %q is given twice", s.kind, s.ports[port].Name))
		}
		matched[port] = t
	}
	return matched
}

// matchAll is match where every port needs a tensor.
func (s side) matchAll(matched []*C.octane_tensor, first *C.octane_tensor, count C.size_t) []*C.octane_tensor {
	matched = s.match(matched, first, count)
	if i := slices.Index(matched, nil); i >= 0 {
		check(fmt.Errorf("%s %q is missing", s.kind, s.ports[i].Name))
	}
	return matched
}

func (s side) find(name string) int {
	i := slices.IndexFunc(s.ports, func(p octane.Port) bool { return p.Name == name })
	if i < 0 {
		check(fmt.Errorf("there is no %s %q; the %[1]ss are %[3]q", s.kind, name, s.names()))
	}
	return i
}

func (s side) names() (names []string) {
	for _, p := range s.ports {
		names = append(names, p.Name)
	}
	return names
}
