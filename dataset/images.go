package dataset

import (
	"errors"
	"fmt"
	"iter"
	"runtime"

	"github.com/octane/octane"
	"github.com/octane/octane/preprocess"
)

// sizeInput is Faster R-CNN's second input: each image's height and width, and the factor by which it was resized.
const sizeInput = "im_info"

// ImageInput returns the input that takes images. The only other one that a network may have is Faster R-CNN's im_info.
func ImageInput(inputs []octane.Port) (octane.Port, error) {
	isSize := func(p octane.Port) bool { return p.Name == sizeInput && len(p.Shape) > 1 && p.Shape[1:].Size() == 3 }
	if len(inputs) == 0 || len(inputs[0].Shape) != 4 || len(inputs) > 2 || len(inputs) == 2 && !isSize(inputs[1]) {
		return octane.Port{}, fmt.Errorf("images suit a network with one input of four axes, but this one takes %s; give an .npz file", describe(inputs))
	}
	return inputs[0], nil
}

// Images makes a Set of image files, which it decodes on all cores.
func Images(paths []string, inputs []octane.Port, preprocessing Preprocessing) (*Set, error) {
	input, err := ImageInput(inputs)
	if err != nil {
		return nil, err
	}
	spec, err := preprocessing()
	if err != nil {
		return nil, err
	}
	if spec == nil {
		return nil, errors.New("images need a preprocess.Spec to become tensors, and none was given")
	}
	complete, err := spec.For(input.Shape)
	if err != nil {
		return nil, fmt.Errorf("input %q: %w", input.Name, err)
	}
	least, usual := batchSizes(input)
	if len(complete.Crop) == 0 && len(complete.Resize) < 2 {
		usual = 1 // each image keeps a size of its own
	}
	return &Set{Len: len(paths), Images: paths, batches: func(yield func(Batch) bool) error {
		var rows [][]*octane.Tensor
		left := len(paths)
		for row, err := range inParallel(paths, func(path string) ([]*octane.Tensor, error) { return loadImage(path, complete, inputs) }) {
			if err != nil {
				return err
			}
			if rows, left = append(rows, row), left-1; len(rows) < usual && left > 0 {
				continue
			}
			batch, err := joinRows(rows, inputs, least)
			if err != nil || !yield(Batch{batch, batch[input.Name].Shape()[0], len(rows)}) {
				return err
			}
			rows = nil
		}
		return nil
	}}, nil
}

func joinRows(rows [][]*octane.Tensor, inputs []octane.Port, least int) (octane.Tensors, error) {
	batch := octane.Tensors{}
	for i, input := range inputs {
		var rest []*octane.Tensor
		for _, row := range rows[1:] {
			rest = append(rest, row[i])
		}
		joined, err := rows[0][i].Append(rest...)
		if err != nil {
			return nil, err
		}
		if batch[input.Name], err = repeatRows(joined, least); err != nil {
			return nil, err
		}
	}
	return batch, nil
}

// loadImage returns a row for each input.
func loadImage(path string, spec preprocess.Spec, inputs []octane.Port) ([]*octane.Tensor, error) {
	img, err := preprocess.Open(path)
	if err != nil {
		return nil, err
	}
	pixels, err := spec.Apply(img, inputs[0].DType)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(inputs) == 1 {
		return []*octane.Tensor{pixels}, nil
	}
	height, width, factor := spec.Geometry(img.Bounds())
	size, err := octane.NewTensor(inputs[1].Shape.With(0, 1), []float32{float32(height), float32(width), float32(factor)})
	if err != nil {
		return nil, err
	}
	return []*octane.Tensor{pixels, size.Convert(inputs[1].DType)}, nil
}

// inParallel yields each file's tensors in order, and loads as many ahead as there are cores.
func inParallel(paths []string, load func(string) ([]*octane.Tensor, error)) iter.Seq2[[]*octane.Tensor, error] {
	type result struct {
		row []*octane.Tensor
		err error
	}
	return func(yield func([]*octane.Tensor, error) bool) {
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
			if r := <-pending[0]; !yield(r.row, r.err) {
				return
			}
		}
	}
}
