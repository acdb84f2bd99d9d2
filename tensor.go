package octane

import (
	"errors"
	"fmt"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/tensor"
)

type (
	// Tensor is a dense row-major array in host memory. Its methods DType, Shape, Len and Bytes describe it,
	// Float(i) and Int(i) read an element of any type, and Convert(dtype) and Clone copy it.
	Tensor = tensor.Tensor
	// DType is the type of a tensor's elements.
	DType = tensor.DType
	// Shape lists a tensor's dimensions, outermost first. A scalar has none.
	Shape = tensor.Shape
	// Element lists the Go types that hold elements.
	Element = tensor.Element
	// Half holds a Float16 element.
	Half = tensor.Half
	// Brain holds a BFloat16 element.
	Brain = tensor.Brain
	// Tensors holds a network's inputs or outputs by name.
	Tensors = map[string]*Tensor
)

// The element types.
const (
	Float32  = tensor.Float32
	Float16  = tensor.Float16
	BFloat16 = tensor.BFloat16
	Float64  = tensor.Float64
	Int8     = tensor.Int8
	Int16    = tensor.Int16
	Int32    = tensor.Int32
	Int64    = tensor.Int64
	Uint8    = tensor.Uint8
	Uint16   = tensor.Uint16
	Uint32   = tensor.Uint32
	Uint64   = tensor.Uint64
	Bool     = tensor.Bool
)

// Unknown stands in a Port's shape for a dimension that may differ from call to call.
const Unknown = tensor.Unknown

// NewTensor wraps values, which must fill the shape, without copying them.
func NewTensor[T Element](shape Shape, values []T) (*Tensor, error) {
	if shape.Check() == nil && shape.Static() && shape.Size() != len(values) {
		return nil, fmt.Errorf("shape %v takes %d values, not %d", shape, shape.Size(), len(values))
	}
	return tensor.FromBytes(tensor.TypeOf[T](), shape, tensor.Reinterpret[byte](values))
}

// TensorFromBytes wraps little-endian elements. It copies them only if they are misaligned.
func TensorFromBytes(dtype DType, shape Shape, data []byte) (*Tensor, error) {
	return tensor.FromBytes(dtype, shape, data)
}

// Zeros returns a new tensor.
func Zeros(dtype DType, shape Shape) (*Tensor, error) {
	bytes, err := tensor.SizeOf(dtype, shape)
	if err == nil {
		err = backend.CheckHostMemory(bytes)
	}
	if err != nil {
		return nil, err
	}
	return tensor.New(dtype, shape), nil
}

// Data returns a tensor's elements, which must be of type T, without copying them.
func Data[T Element](t *Tensor) ([]T, error) {
	if t == nil {
		return nil, errors.New("the tensor is nil")
	}
	if want := tensor.TypeOf[T](); t.DType() != want {
		return nil, fmt.Errorf("the tensor holds %v, not %v", t.DType(), want)
	}
	return tensor.Data[T](t), nil
}
