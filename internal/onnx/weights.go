package onnx

import (
	"github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/internal/tensor"
)

// tensor reads a constant, once however often its graph or function is imported.
func (im *importer) tensor(message *pb.Tensor) *tensor.Tensor {
	if t, ok := im.tensors[message]; ok {
		return t
	}
	var err error
	if message.Location == pb.LocationExternal {
		message.Raw, err = im.home.read(message)
	}
	if err == nil {
		im.tensors[message], err = message.Tensor()
	}
	if err != nil {
		im.Failf("tensor %q: %w", message.Name, err)
	}
	return im.tensors[message]
}

// sparse scatters a sparse constant's values over zeros.
func (im *importer) sparse(message *pb.SparseTensor) value {
	shape, err := pb.ShapeOf(message.Dims)
	if err != nil || message.Values == nil || message.Indices == nil {
		im.Failf("a sparse tensor has no values, no indices or a bad shape")
	}
	values, indices := im.Const(im.tensor(message.Values)), im.Const(im.tensor(message.Indices))
	if indices.Rank() == 2 {
		indices = indices.MatMul(im.Vector(shape.Strides()))
	}
	return im.Zeros(values.DType, shape.Size()).Scatter(0, "", values, indices).Reshape(shape)
}
