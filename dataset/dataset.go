// Package dataset feeds a network from files, for calibration and evaluation.
// It reads a batch at a time, so memory does not grow with the number of samples.
package dataset

import (
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/octane/octane"
	"github.com/octane/octane/preprocess"
)

// defaultBatch is the batch size for a network that takes any.
const defaultBatch = 8

// Set is a sequence of samples. It can be read any number of times.
type Set struct {
	// Len is the number of samples.
	Len int
	// Images lists the samples' files, if the samples are images.
	Images []string
	// Labels holds each sample's class, if a list of images gave them.
	Labels  []int
	batches func(yield func(Batch) bool) error
}

// Batch is the input of one run.
type Batch struct {
	Tensors octane.Tensors
	// Of the Rows, the first Samples are real. The rest repeat them, for a network that takes no fewer.
	Rows, Samples int
}

// Preprocessing says how images become tensors. It is called once, and only if the samples are images.
type Preprocessing func() (*preprocess.Spec, error)

// With is the Preprocessing that returns spec.
func With(spec *preprocess.Spec) Preprocessing {
	return func() (*preprocess.Spec, error) { return spec, nil }
}

// Open finds the samples in a folder of images, a text list of images, an .npy or .npz file,
// or a folder of those with one batch each.
func Open(path string, inputs []octane.Port, preprocessing Preprocessing) (*Set, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case len(inputs) == 0:
		return nil, fmt.Errorf("%s: the network has no inputs", path)
	case info.IsDir():
		return openFolder(path, inputs, preprocessing)
	case IsArrayName(path):
		return openArrays(path, inputs)
	case preprocess.IsImageName(path):
		return Images([]string{path}, inputs, preprocessing)
	}
	return openList(path, inputs, preprocessing)
}

// IsArrayName reports whether a file's name is that of an .npy or .npz file.
func IsArrayName(name string) bool {
	return slices.Contains([]string{".npy", ".npz"}, strings.ToLower(filepath.Ext(name)))
}

func openFolder(folder string, inputs []octane.Port, preprocessing Preprocessing) (*Set, error) {
	var images, arrays []string
	err := fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		switch hidden := name != "." && strings.HasPrefix(filepath.Base(name), "."); {
		case err != nil:
			return fmt.Errorf("%s: %w", folder, err)
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden || entry.IsDir():
		case preprocess.IsImageName(name):
			images = append(images, filepath.Join(folder, name))
		case IsArrayName(name):
			arrays = append(arrays, filepath.Join(folder, name))
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case len(images) > 0 && len(arrays) > 0:
		return nil, fmt.Errorf("%s holds both images and arrays, such as %s and %s; keep one kind there", folder, images[0], arrays[0])
	case len(images) > 0:
		return Images(images, inputs, preprocessing)
	case len(arrays) > 0:
		return openBatches(arrays, inputs)
	}
	return nil, fmt.Errorf("%s holds no images and no .npy or .npz files", folder)
}

// Batches reads the samples in order. It ends after an error.
func (s *Set) Batches() iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		if err := s.batches(func(b Batch) bool { return yield(b, nil) }); err != nil {
			yield(Batch{}, err)
		}
	}
}

// Tensors is Batches in the form that calibration takes.
func (s *Set) Tensors() iter.Seq2[octane.Tensors, error] {
	return func(yield func(octane.Tensors, error) bool) {
		for batch, err := range s.Batches() {
			if !yield(batch.Tensors, err) {
				return
			}
		}
	}
}

// batchSizes returns the fewest rows that an input takes, and how many to give it.
func batchSizes(input octane.Port) (least, usual int) {
	switch {
	case input.Shape[0] != octane.Unknown:
		return input.Shape[0], max(input.Shape[0], 1)
	case input.Profile != nil:
		return input.Profile.Min[0], max(input.Profile.Opt[0], 1)
	}
	return 1, defaultBatch
}

// repeatRows lengthens t, if need be, to the given number of rows.
func repeatRows(t *octane.Tensor, rows int) (*octane.Tensor, error) {
	var extra []*octane.Tensor
	for have := t.Shape()[0]; have < rows; have += t.Shape()[0] {
		extra = append(extra, t.Rows(0, min(t.Shape()[0], rows-have)))
	}
	return t.Append(extra...)
}
