package pb

import (
	"fmt"
	"slices"

	"github.com/octane/octane/internal/tensor"
)

// DataType is ONNX's number for an element type.
type DataType int64

var dtypes = []tensor.DType{
	1: tensor.Float32, 2: tensor.Uint8, 3: tensor.Int8, 4: tensor.Uint16, 5: tensor.Int16, 6: tensor.Int32, 7: tensor.Int64,
	9: tensor.Bool, 10: tensor.Float16, 11: tensor.Float64, 12: tensor.Uint32, 13: tensor.Uint64, 16: tensor.BFloat16,
}

var otherTypes = map[DataType]string{
	0: "undefined", 8: "string", 14: "complex64", 15: "complex128", 17: "float8e4m3fn", 18: "float8e4m3fnuz",
	19: "float8e5m2", 20: "float8e5m2fnuz", 21: "uint4", 22: "int4", 23: "float4e2m1", 24: "float8e8m0", 25: "uint2", 26: "int2",
}

// DataTypeOf returns ONNX's number for an element type.
func DataTypeOf(t tensor.DType) DataType { return DataType(slices.Index(dtypes, t)) }

// DType returns the element type that t stands for.
func (t DataType) DType() (tensor.DType, error) {
	if t >= 0 && int(t) < len(dtypes) && dtypes[t].Valid() {
		return dtypes[t], nil
	}
	if name, ok := otherTypes[t]; ok {
		return 0, fmt.Errorf("the element type %s is not supported", name)
	}
	return 0, fmt.Errorf("the element type numbered %d is not supported", t)
}

// TensorOf wraps a tensor without copying it.
func TensorOf(name string, t *tensor.Tensor) *Tensor {
	message := &Tensor{Name: name, DataType: DataTypeOf(t.DType()), Raw: t.Bytes()}
	for _, d := range t.Shape() {
		message.Dims = append(message.Dims, int64(d))
	}
	return message
}

// ValueInfoOf declares a tensor.
func ValueInfoOf(name string, dtype tensor.DType, shape tensor.Shape) *ValueInfo {
	dims := make([]*Dimension, len(shape))
	for axis, d := range shape {
		if dims[axis] = (&Dimension{}); d != tensor.Unknown {
			dims[axis].Value = new(int64(d))
		}
	}
	return &ValueInfo{Name: name, Type: &Type{Tensor: &TensorType{Element: DataTypeOf(dtype), Shape: &Shape{Dims: dims}}}}
}

// ShapeOf checks the dimensions of a tensor.
func ShapeOf(dims []int64) (tensor.Shape, error) {
	shape := make(tensor.Shape, len(dims))
	for axis, d := range dims {
		if shape[axis] = int(d); d < 0 {
			return nil, fmt.Errorf("dimension %d is negative", d)
		}
	}
	return shape, shape.Check()
}

// Tensor returns the elements, without copying them where their encoding allows.
func (t *Tensor) Tensor() (*tensor.Tensor, error) {
	dtype, err := t.DataType.DType()
	if err != nil {
		return nil, err
	}
	shape, err := ShapeOf(t.Dims)
	if err != nil {
		return nil, err
	}
	varints := t.Int32s
	switch {
	case len(t.Raw) > 0 && dtype == tensor.Bool:
		for i, b := range t.Raw {
			t.Raw[i] = min(b, 1)
		}
		fallthrough
	case len(t.Raw) > 0:
		return tensor.FromBytes(dtype, shape, t.Raw)
	case dtype == tensor.Float32:
		return tensor.FromBytes(dtype, shape, tensor.Reinterpret[byte](t.Floats))
	case dtype == tensor.Float64:
		return tensor.FromBytes(dtype, shape, tensor.Reinterpret[byte](t.Doubles))
	case dtype == tensor.Int64:
		varints = t.Int64s
	case dtype == tensor.Uint32, dtype == tensor.Uint64:
		varints = t.Uint64s
	}
	if len(varints) != shape.Size() {
		return nil, fmt.Errorf("shape %v takes %d elements, not %d", shape, shape.Size(), len(varints))
	}
	out := tensor.New(dtype, shape)
	for i, v := range varints {
		if dtype.IsHalf() {
			out.SetBits(i, tensor.Bits(v))
		} else {
			out.SetInt(i, v)
		}
	}
	return out, nil
}
