package dataset

import (
	"fmt"
	"slices"
	"strings"

	"github.com/octane/octane"
	"github.com/octane/octane/npy"
)

// source is a file's arrays, one for each input.
type source struct {
	*npy.File
	inputs []octane.Port
	arrays []*npy.Array
}

func openSource(path string, inputs []octane.Port) (*source, error) {
	file, err := npy.Open(path)
	if err != nil {
		return nil, err
	}
	s := &source{File: file, inputs: inputs}
	if err := s.match(); err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

func (s *source) match() error {
	var names []string
	for _, a := range s.Arrays {
		names = append(names, a.Name)
	}
	if slices.Equal(names, []string{""}) || slices.Equal(names, []string{"arr_0"}) { // what NumPy calls an array given no name
		if len(s.inputs) != 1 {
			return fmt.Errorf("it holds one unnamed array, but the network takes %s; give an .npz file with those names", describe(s.inputs))
		}
		names[0] = s.inputs[0].Name
	}
	for _, input := range s.inputs {
		i := slices.Index(names, input.Name)
		if i < 0 {
			return fmt.Errorf("it has no array for input %q: its arrays are %q, and the network takes %s", input.Name, names, describe(s.inputs))
		}
		if dtype := s.Arrays[i].DType(); dtype != input.DType {
			return fmt.Errorf("input %q is %v, but the network takes %v; convert the data to %[3]v", input.Name, dtype, input.DType)
		}
		s.arrays = append(s.arrays, s.Arrays[i])
	}
	return nil
}

// read returns the next tensor of each array, given that tensor's shape.
func (s *source) read(shape func(whole octane.Shape) octane.Shape) (tensors octane.Tensors, err error) {
	tensors = octane.Tensors{}
	for i, a := range s.arrays {
		if tensors[s.inputs[i].Name], err = a.Read(shape(a.Shape())); err != nil {
			return nil, err
		}
	}
	return tensors, nil
}

// rows returns the length of the first axis if all arrays share it, and have this many more axes than their inputs.
func (s *source) rows(extraAxes int) (int, bool) {
	for i, a := range s.arrays {
		shape := a.Shape()
		if len(shape) == 0 || len(shape) != len(s.inputs[i].Shape)+extraAxes || shape[0] != s.arrays[0].Shape()[0] {
			return 0, false
		}
	}
	return s.arrays[0].Shape()[0], true
}

// samplesIn is the number of samples in a batch whose first input has the given shape.
func samplesIn(shape octane.Shape) int {
	if len(shape) == 0 {
		return 1
	}
	return shape[0]
}

func wholeBatch(tensors octane.Tensors, inputs []octane.Port) Batch {
	rows := samplesIn(tensors[inputs[0].Name].Shape())
	return Batch{tensors, rows, rows}
}

// Load reads an .npy or .npz file as the input of one run. Arrays that are named after no input are left out.
func Load(path string, inputs []octane.Port) (octane.Tensors, error) {
	s, err := openSource(path, inputs)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	return s.read(func(whole octane.Shape) octane.Shape { return whole })
}

// openBatches takes each file as one batch.
func openBatches(paths []string, inputs []octane.Port) (*Set, error) {
	set := &Set{batches: func(yield func(Batch) bool) error {
		for _, path := range paths {
			tensors, err := Load(path, inputs)
			if err != nil || !yield(wholeBatch(tensors, inputs)) {
				return err
			}
		}
		return nil
	}}
	for _, path := range paths {
		s, err := openSource(path, inputs)
		if err != nil {
			return nil, err
		}
		set.Len += samplesIn(s.arrays[0].Shape())
		s.Close()
	}
	return set, nil
}

// openArrays cuts a file along its first axis, which counts either samples or whole batches.
// A file whose arrays share no such axis is one batch.
func openArrays(path string, inputs []octane.Port) (*Set, error) {
	s, err := openSource(path, inputs)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	reopen := func(cut func(*source, int, func(Batch) bool) error, count int) func(func(Batch) bool) error {
		return func(yield func(Batch) bool) error {
			s, err := openSource(path, inputs)
			if err != nil {
				return err
			}
			defer s.Close()
			return cut(s, count, yield)
		}
	}
	if count, ok := s.rows(1); ok {
		return &Set{Len: count * samplesIn(s.arrays[0].Shape()[1:]), batches: reopen(unstack, count)}, nil
	}
	if count, ok := s.rows(0); ok {
		return &Set{Len: count, batches: reopen(regroup, count)}, nil
	}
	return openBatches([]string{path}, inputs)
}

func unstack(s *source, batches int, yield func(Batch) bool) error {
	for range batches {
		tensors, err := s.read(func(whole octane.Shape) octane.Shape { return whole[1:] })
		if err != nil || !yield(wholeBatch(tensors, s.inputs)) {
			return err
		}
	}
	return nil
}

func regroup(s *source, samples int, yield func(Batch) bool) error {
	least, usual := batchSizes(s.inputs[0])
	for ; samples > 0; samples -= usual {
		rows := min(samples, usual)
		tensors, err := s.read(func(whole octane.Shape) octane.Shape { return whole.With(0, rows) })
		if err != nil {
			return err
		}
		for name, t := range tensors {
			if tensors[name], err = repeatRows(t, least); err != nil {
				return err
			}
		}
		if !yield(Batch{tensors, max(rows, least), rows}) {
			break
		}
	}
	return nil
}

func describe(inputs []octane.Port) string {
	parts := make([]string, len(inputs))
	for i, input := range inputs {
		parts[i] = fmt.Sprintf("%q (%v %v)", input.Name, input.DType, input.Shape)
	}
	return strings.Join(parts, ", ")
}
