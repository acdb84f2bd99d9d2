// Package tensor holds element types, shapes, memory layouts and dense arrays in host memory.
package tensor

import (
	"encoding/binary"
	"fmt"
	"slices"
	"unsafe"
)

// Tensor is a dense row-major array in host memory. Its bytes always fit its type and shape.
type Tensor struct {
	dtype DType
	shape Shape
	data  []byte
}

// New returns a tensor of zeros.
func New(dtype DType, shape Shape) *Tensor {
	size := shape.Size() * dtype.Size()
	words := make([]uint64, (size+7)/8) // aligned for every element type
	return &Tensor{dtype, slices.Clone(shape), Reinterpret[byte](words)[:size:size]}
}

// SizeOf returns the bytes in a tensor. It refuses a type or a shape that no tensor can have.
func SizeOf(dtype DType, shape Shape) (int, error) {
	if !dtype.Valid() {
		return 0, fmt.Errorf("element type %d is not valid", dtype)
	}
	if err := shape.Check(); err != nil {
		return 0, err
	}
	if !shape.Static() {
		return 0, fmt.Errorf("shape %v has a dimension of unknown size", shape)
	}
	return shape.Size() * dtype.Size(), nil
}

// FromBytes wraps little-endian elements. It copies them only if they are misaligned.
func FromBytes(dtype DType, shape Shape, data []byte) (*Tensor, error) {
	want, err := SizeOf(dtype, shape)
	if err != nil {
		return nil, err
	}
	if len(data) != want {
		return nil, fmt.Errorf("%v %v takes %d bytes, not %d", dtype, shape, want, len(data))
	}
	if uintptr(unsafe.Pointer(unsafe.SliceData(data)))%uintptr(dtype.Size()) != 0 {
		t := New(dtype, shape)
		copy(t.data, data)
		return t, nil
	}
	return &Tensor{dtype, slices.Clone(shape), data}, nil
}

// Of wraps values without copying them. It panics unless they fill the shape.
func Of[T Element](shape Shape, values []T) *Tensor {
	t, err := FromBytes(TypeOf[T](), shape, Reinterpret[byte](values))
	if err != nil {
		panic(err)
	}
	return t
}

// Scalar returns a tensor of rank zero.
func Scalar[T Element](value T) *Tensor { return Of(nil, []T{value}) }

// OfInts returns an int64 vector, the form in which operators take shapes and indices.
func OfInts(values ...int) *Tensor {
	t := New(Int64, Shape{len(values)})
	for i, v := range values {
		t.SetInt(i, int64(v))
	}
	return t
}

// Data returns t's elements without copying them. It panics unless T is their type.
func Data[T Element](t *Tensor) []T {
	if want := TypeOf[T](); t.dtype != want {
		panic(fmt.Sprintf("tensor holds %v, not %v", t.dtype, want))
	}
	return Reinterpret[T](t.data)
}

// Reinterpret views a slice's memory as elements of another type, for which it must be aligned.
func Reinterpret[To, From any](values []From) []To {
	var from From
	var to To
	count := len(values) * int(unsafe.Sizeof(from)) / int(unsafe.Sizeof(to))
	if count == 0 {
		return nil
	}
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(values))), count)
}

// DType is the type of the elements.
func (t *Tensor) DType() DType { return t.dtype }

// Shape returns the dimensions, which the caller must not change.
func (t *Tensor) Shape() Shape { return t.shape }

// Len is the number of elements.
func (t *Tensor) Len() int { return len(t.data) / t.dtype.Size() }

// Bytes returns the elements' little-endian bytes without copying them.
func (t *Tensor) Bytes() []byte { return t.data }

func (t *Tensor) String() string { return fmt.Sprintf("%v %v", t.dtype, t.shape) }

// Bits returns the i-th element in row-major order.
func (t *Tensor) Bits(i int) Bits {
	switch t.dtype.Size() {
	case 1:
		return Bits(t.data[i])
	case 2:
		return Bits(binary.LittleEndian.Uint16(t.data[2*i:]))
	case 4:
		return Bits(binary.LittleEndian.Uint32(t.data[4*i:]))
	}
	return Bits(binary.LittleEndian.Uint64(t.data[8*i:]))
}

// SetBits sets the i-th element in row-major order.
func (t *Tensor) SetBits(i int, b Bits) {
	switch t.dtype.Size() {
	case 1:
		t.data[i] = byte(b)
	case 2:
		binary.LittleEndian.PutUint16(t.data[2*i:], uint16(b))
	case 4:
		binary.LittleEndian.PutUint32(t.data[4*i:], uint32(b))
	default:
		binary.LittleEndian.PutUint64(t.data[8*i:], uint64(b))
	}
}

// Float returns the i-th element as a float64.
func (t *Tensor) Float(i int) float64 { return t.dtype.Float(t.Bits(i)) }

// SetFloat converts v and stores it as the i-th element.
func (t *Tensor) SetFloat(i int, v float64) { t.SetBits(i, t.dtype.FromFloat(v)) }

// Int returns the i-th element as an int64.
func (t *Tensor) Int(i int) int64 { return t.dtype.Int(t.Bits(i)) }

// SetInt converts v and stores it as the i-th element.
func (t *Tensor) SetInt(i int, v int64) { t.SetBits(i, t.dtype.FromInt(v)) }

// Ints returns a copy of the elements as ints.
func (t *Tensor) Ints() []int {
	values := make([]int, t.Len())
	for i := range values {
		values[i] = int(t.Int(i))
	}
	return values
}

// Convert returns the elements in another type; t itself if it has that type.
func (t *Tensor) Convert(dtype DType) *Tensor {
	if dtype == t.dtype {
		return t
	}
	out := New(dtype, t.shape)
	for i := range t.Len() {
		out.SetBits(i, dtype.Convert(t.dtype, t.Bits(i)))
	}
	return out
}

// Clone returns a copy that shares no memory with t.
func (t *Tensor) Clone() *Tensor {
	out := New(t.dtype, t.shape)
	copy(out.data, t.data)
	return out
}

// Select returns the elements that layout picks from t. It shares t's memory if they are contiguous.
func (t *Tensor) Select(layout Layout) *Tensor {
	if size := layout.Shape.Size(); size > 0 && layout.IsRowMajor() {
		width := t.dtype.Size()
		return &Tensor{t.dtype, layout.Shape, t.data[layout.Offset*width : (layout.Offset+size)*width]}
	}
	out := New(t.dtype, layout.Shape)
	Copy(t.dtype, out.data, RowMajor(layout.Shape), t.data, layout)
	return out
}

// Copy moves elements between two layouts of one shape.
func Copy(dtype DType, dst []byte, to Layout, src []byte, from Layout) {
	if to.Shape.Size() == 0 {
		return
	}
	layouts := Coalesce(to, from)
	switch dtype.Size() {
	case 1:
		copyRows(dst, src, layouts[0], layouts[1])
	case 2:
		copyRows(Reinterpret[uint16](dst), Reinterpret[uint16](src), layouts[0], layouts[1])
	case 4:
		copyRows(Reinterpret[uint32](dst), Reinterpret[uint32](src), layouts[0], layouts[1])
	default:
		copyRows(Reinterpret[uint64](dst), Reinterpret[uint64](src), layouts[0], layouts[1])
	}
}

// band is the number of a transposition's source rows that are read together, so that their cache lines stay.
const band = 32

func copyRows[T any](dst, src []T, to, from Layout) {
	last := len(to.Shape) - 1
	if last < 0 {
		dst[to.Offset] = src[from.Offset]
		return
	}
	count, dstStep, srcStep := to.Shape[last], to.Strides[last], from.Strides[last]
	if last > 0 && srcStep > band && from.Strides[last-1] == 1 && count > band { // a transposition
		for start := 0; start < count; start += band {
			width := min(band, count-start)
			copyRows(dst, src, to.Slice(last, start, width, 1), from.Slice(last, start, width, 1))
		}
		return
	}
	for _, row := range to.Shape[:last].Indices() {
		d, s := to.At(row), from.At(row)
		if dstStep == 1 && srcStep == 1 {
			copy(dst[d:d+count], src[s:s+count])
			continue
		}
		for i := range count {
			dst[d+i*dstStep] = src[s+i*srcStep]
		}
	}
}
