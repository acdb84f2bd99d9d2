package onnx

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/internal/tensor"
)

// home is where a model's external weights may be.
type home struct {
	folder string
	// store is the folder in which the model file really is. In Hugging Face's
	// cache, the model and its weights are both symbolic links into one such folder.
	store string
}

func homeOf(model string) home {
	h := home{folder: filepath.Dir(model)}
	if target, err := filepath.EvalSymlinks(model); err == nil {
		h.store = filepath.Dir(target)
	}
	return h
}

// read reads a tensor's elements from the file that it names.
func (h home) read(message *pb.Tensor) ([]byte, error) {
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
	file, err := h.open(entries["location"], int64(offset)+int64(size))
	if err != nil {
		return nil, fmt.Errorf("its elements are in the file %q: %w", entries["location"], err)
	}
	defer file.Close()
	data := tensor.New(dtype, shape).Bytes()
	_, err = file.ReadAt(data, int64(offset))
	return data, err
}

func (h home) open(name string, needed int64) (*os.File, error) {
	folder := h.folder
	if folder == "" {
		return nil, errors.New("the model was given without its folder")
	}
	if name = filepath.FromSlash(name); !filepath.IsLocal(name) {
		return nil, errors.New("that is outside the model's folder")
	}
	if target, err := filepath.EvalSymlinks(filepath.Join(folder, name)); err == nil && filepath.Dir(target) == h.store {
		folder, name = h.store, filepath.Base(target)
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
