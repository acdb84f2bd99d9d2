package dataset

import (
	"errors"
	"fmt"
	"iter"
	"runtime"

	"github.com/octane/octane"
	"github.com/octane/octane/preprocess"
)

// Images makes a Set of image files, which it decodes on all cores.
func Images(paths []string, inputs []octane.Port, preprocessing Preprocessing) (*Set, error) {
	if len(inputs) != 1 || len(inputs[0].Shape) != 4 {
		return nil, fmt.Errorf("images suit a network with one input of four axes, but this one takes %s; give an .npz file", describe(inputs))
	}
	spec, err := preprocessing()
	if err != nil {
		return nil, err
	}
	if spec == nil {
		return nil, errors.New("images need a preprocess.Spec to become tensors, and none was given")
	}
	input := inputs[0]
	complete, err := spec.For(input.Shape)
	if err != nil {
		return nil, fmt.Errorf("input %q: %w", input.Name, err)
	}
	least, usual := batchSizes(input)
	if len(complete.Crop) == 0 && len(complete.Resize) < 2 {
		usual = 1 // each image keeps a size of its own
	}
	return &Set{Len: len(paths), Images: paths, batches: func(yield func(Batch) bool) error {
		var rows []*octane.Tensor
		left := len(paths)
		for row, err := range inParallel(paths, func(path string) (*octane.Tensor, error) { return loadImage(path, complete, input.DType) }) {
			if err != nil {
				return err
			}
			if rows, left = append(rows, row), left-1; len(rows) < usual && left > 0 {
				continue
			}
			batch, err := rows[0].Append(rows[1:]...)
			if err == nil {
				batch, err = repeatRows(batch, least)
			}
			if err != nil || !yield(Batch{octane.Tensors{input.Name: batch}, batch.Shape()[0], len(rows)}) {
				return err
			}
			rows = nil
		}
		return nil
	}}, nil
}

func loadImage(path string, spec preprocess.Spec, dtype octane.DType) (*octane.Tensor, error) {
	img, err := preprocess.Open(path)
	if err != nil {
		return nil, err
	}
	row, err := spec.Apply(img, dtype)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return row, nil
}

// inParallel yields each file's tensor in order, and loads as many ahead as there are cores.
func inParallel(paths []string, load func(string) (*octane.Tensor, error)) iter.Seq2[*octane.Tensor, error] {
	type result struct {
		tensor *octane.Tensor
		err    error
	}
	return func(yield func(*octane.Tensor, error) bool) {
		var pending []chan result
		for next := 0; next < len(paths) || len(pending) > 0; pending = pending[1:] {
			for ; next < len(paths) && len(pending) <= runtime.GOMAXPROCS(0); next++ {
				done, path := make(chan result, 1), paths[next]
				pending = append(pending, done)
				go func() {
					t, err := load(path)
					done <- result{t, err}
				}()
			}
			if r := <-pending[0]; !yield(r.tensor, r.err) {
				return
			}
		}
	}
}
