package onnx

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// tensor reads a constant, once however often its graph or function is imported.
func (im *importer) tensor(message *pb.Tensor) *tensor.Tensor {
	if t, ok := im.tensors[message]; ok {
		return t
	}
	var err error
	if message.Location == pb.LocationExternal {
		message.Raw, err = readExternal(im.folder, message)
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
	return im.Zeros(values.DType, shape.Size()).Scatter(0, ops.Reduction(""), values, indices).Reshape(shape)
}

// readExternal reads a tensor's elements from a file that must lie within the model's folder.
func readExternal(folder string, message *pb.Tensor) ([]byte, error) {
	entries := map[string]string{"offset": "0"}
	for _, entry := range message.External {
		entries[entry.Key] = entry.Value
	}
	dtype, typeErr := message.DataType.DType()
	shape, shapeErr := pb.ShapeOf(message.Dims)
	offset, offsetErr := strconv.ParseUint(entries["offset"], 10, 62)
	if err := errors.Join(typeErr, shapeErr, offsetErr); err != nil {
		return nil, err
	}
	size := shape.Size() * dtype.Size()
	if length, ok := entries["length"]; ok && length != strconv.Itoa(size) {
		return nil, fmt.Errorf("%v %v takes %d bytes, not %q", dtype, shape, size, length)
	}
	file, err := openWithin(folder, entries["location"], int64(offset)+int64(size))
	if err != nil {
		return nil, fmt.Errorf("its elements are in the file %q: %w", entries["location"], err)
	}
	defer file.Close()
	data := tensor.New(dtype, shape).Bytes()
	_, err = file.ReadAt(data, int64(offset))
	return data, err
}

func openWithin(folder, name string, needed int64) (*os.File, error) {
	if folder == "" {
		return nil, errors.New("the model was given without its folder")
	}
	if name = filepath.FromSlash(name); !filepath.IsLocal(name) {
		return nil, errors.New("that is outside the model's folder")
	}
	root, err := os.OpenRoot(folder) // it also refuses symbolic links that lead out
	if err != nil {
		return nil, err
	}
	defer root.Close()
	switch info, err := root.Stat(name); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("that is not a regular file")
	case info.Size() < needed:
		return nil, fmt.Errorf("it is cut off: it has %d bytes, and needs at least %d", info.Size(), needed)
	}
	return root.Open(name)
}
