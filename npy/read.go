// Package npy reads and writes NumPy's .npy and .npz files.
package npy

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/tensor"
)

// MaxArrays limits the number of arrays in an .npz file.
const MaxArrays = 1024

// File is an open .npy or .npz file, whose arrays can be read a few rows at a time.
type File struct {
	// Arrays are in the file's order. The only array of an .npy file has no name.
	Arrays []*Array
	file   *os.File
}

// Open reads a file's headers. It tells the two formats apart by their contents.
func Open(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &File{file: file}
	if err := f.index(); err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func (f *File) index() error {
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	start := make([]byte, 2)
	if _, err := f.file.ReadAt(start, 0); err != nil || string(start) != "PK" {
		return f.add("", f.file, uint64(info.Size()))
	}
	archive, err := zip.NewReader(f.file, info.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // tensors have names like "/head/Conv"
		return fmt.Errorf("the archive is damaged or cut off: %w", err)
	}
	if len(archive.File) > MaxArrays {
		return fmt.Errorf("the archive has %d arrays; the limit is %d", len(archive.File), MaxArrays)
	}
	for _, entry := range archive.File {
		name := strings.TrimSuffix(entry.Name, ".npy")
		contents, err := entry.Open()
		if err == nil {
			err = f.add(name, contents, entry.UncompressedSize64)
		}
		if err != nil {
			return fmt.Errorf("array %q: %w", name, err)
		}
	}
	return nil
}

func (f *File) add(name string, contents io.Reader, size uint64) error {
	if slices.ContainsFunc(f.Arrays, func(a *Array) bool { return a.Name == name }) {
		return errors.New("the name is used twice")
	}
	h, err := readHeader(contents)
	if err != nil {
		return err
	}
	a := &Array{Name: name, header: h, path: f.file.Name(), contents: contents, unread: h.shape.Size() * h.dtype.Size()}
	if uint64(a.unread) > size {
		return fmt.Errorf("%w: %v %v takes %d bytes", errCutOff, h.dtype, h.shape, a.unread)
	}
	f.Arrays = append(f.Arrays, a)
	return nil
}

// Close closes the file.
func (f *File) Close() error { return f.file.Close() }

// Load reads all arrays of a file. The only array of an .npy file has the name "".
func Load(path string) (map[string]*tensor.Tensor, error) {
	f, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	arrays := map[string]*tensor.Tensor{}
	for _, a := range f.Arrays {
		if arrays[a.Name], err = a.Read(a.Shape()); err != nil {
			return nil, err
		}
	}
	return arrays, nil
}

// Array is one array of a File.
type Array struct {
	Name     string
	header   header
	path     string
	contents io.Reader
	unread   int // bytes
}

// DType is the type of the elements.
func (a *Array) DType() tensor.DType { return a.header.dtype }

// Shape is that of the whole array.
func (a *Array) Shape() tensor.Shape { return slices.Clone(a.header.shape) }

// Read returns the next elements in row-major order, as many as fill the shape.
func (a *Array) Read(shape tensor.Shape) (*tensor.Tensor, error) {
	t, err := a.read(shape)
	if err != nil && a.Name != "" {
		err = fmt.Errorf("array %q: %w", a.Name, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", a.path, err)
	}
	return t, nil
}

func (a *Array) read(shape tensor.Shape) (*tensor.Tensor, error) {
	if a.header.columnMajor {
		if err := a.transpose(); err != nil {
			return nil, err
		}
	}
	dtype := a.header.dtype
	size := shape.Size() * dtype.Size()
	if shape.Check() != nil || size < 0 || size > a.unread {
		return nil, fmt.Errorf("what is left of it does not fill shape %v", shape)
	}
	data, err := a.take(size)
	if err != nil {
		return nil, err
	}
	if a.header.bigEndian {
		for element := range slices.Chunk(data, dtype.Size()) {
			slices.Reverse(element)
		}
	}
	if dtype == tensor.Bool {
		for i, b := range data {
			data[i] = min(b, 1)
		}
	}
	return tensor.FromBytes(dtype, shape, data)
}

// take allocates only as bytes arrive, since an archive's sizes are mere claims.
func (a *Array) take(size int) ([]byte, error) {
	if err := backend.CheckHostMemory(size); err != nil {
		return nil, err
	}
	var data bytes.Buffer
	_, err := io.CopyN(&data, a.contents, int64(size))
	if a.unread -= size; err == nil && a.unread == 0 {
		// An archive verifies its checksum on reaching the end.
		if _, last := a.contents.Read(make([]byte, 1)); !errors.Is(last, io.EOF) {
			err = last
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errCutOff
	}
	return data.Bytes(), err
}

// transpose loads a column-major array whole, as its rows are scattered over the file.
func (a *Array) transpose() error {
	size, h := a.unread, &a.header
	data, err := a.take(size)
	if err != nil {
		return err
	}
	reversed := slices.Clone(h.shape)
	slices.Reverse(reversed)
	stored, err := tensor.FromBytes(h.dtype, reversed, data)
	if err != nil {
		return err
	}
	strides := reversed.Strides()
	slices.Reverse(strides)
	rows := stored.Select(tensor.Layout{Shape: h.shape, Strides: strides})
	a.contents, a.unread, h.columnMajor = bytes.NewReader(rows.Bytes()), size, false
	return nil
}
