package npy

import (
	"archive/zip"
	"io"
	"maps"
	"slices"

	"github.com/octane/octane/internal/atomicfile"
	"github.com/octane/octane/internal/tensor"
)

// Save writes an .npy file atomically. NumPy has no bfloat16, so that is widened to float32.
func Save(path string, t *tensor.Tensor) error {
	return atomicfile.Write(path, func(w io.Writer) error { return write(w, t) })
}

// SaveArchive writes an .npz file as Save writes an .npy file.
func SaveArchive(path string, arrays map[string]*tensor.Tensor) error {
	return atomicfile.Write(path, func(w io.Writer) error {
		archive := zip.NewWriter(w)
		for _, name := range slices.Sorted(maps.Keys(arrays)) {
			entry, err := archive.CreateHeader(&zip.FileHeader{Name: name + ".npy", Method: zip.Store})
			if err != nil {
				return err
			}
			if err := write(entry, arrays[name]); err != nil {
				return err
			}
		}
		return archive.Close()
	})
}

func write(w io.Writer, t *tensor.Tensor) error {
	if t.DType() == tensor.BFloat16 {
		t = t.Convert(tensor.Float32)
	}
	if _, err := w.Write(encodeHeader(t.DType(), t.Shape())); err != nil {
		return err
	}
	_, err := w.Write(t.Bytes())
	return err
}
