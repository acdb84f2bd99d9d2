package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/octane/octane"
	"github.com/octane/octane/dataset"
	"github.com/octane/octane/internal/flags"
	"github.com/octane/octane/preprocess"
)

// imageFlags are a preset, and changes to it.
type imageFlags struct {
	set     *pflag.FlagSet
	preset  string
	changes preprocess.Spec
	std     []float32
}

func (f *imageFlags) init() {
	f.set = pflag.NewFlagSet("images", pflag.ContinueOnError)
	f.set.SortFlags = false
	s := &f.changes
	f.set.StringVar(&f.preset, "preprocess", "", "the `PRESET` that makes tensors of images: torchvision, caffe, unit or raw")
	f.set.Func("resize", "resize images to `HxW`, or their shorter side to one number", flags.Into((*octane.Shape)(&s.Resize), octane.ParseShape))
	f.set.Func("crop", "then crop their centre to `HxW` (default: the input's size)", flags.Into((*octane.Shape)(&s.Crop), octane.ParseShape))
	f.set.StringVar((*string)(&s.Filter), "filter", "", "the `FILTER` to resize with: bilinear, bicubic or lanczos (default bilinear)")
	f.set.StringVar((*string)(&s.Color), "color", "", "the input's `CHANNELS`: rgb, bgr or grey")
	f.set.StringVar((*string)(&s.Layout), "layout", "", "the input's `AXES`: nchw or nhwc")
	f.set.Float32SliceVar(&s.Mean, "mean", nil, "subtract `A,B,C` from pixels of 0 to 255")
	f.set.Float32SliceVar(&s.Scale, "scale", nil, "then multiply them by `A,B,C`")
	f.set.Float32SliceVar(&f.std, "std", nil, "or divide them by `A,B,C`")
	f.set.VisitAll(func(flag *pflag.Flag) { flag.DefValue = "" }) // or the help would show "[]"
}

// spec returns the preprocessing for a network's images.
func (f *imageFlags) spec(inputs []octane.Port, origin octane.Origin) (*preprocess.Spec, error) {
	input, err := dataset.ImageInput(inputs)
	if err != nil {
		return nil, err
	}
	changes, likely := f.changes, preprocess.LikelyPreset(input.DType, input.Shape)
	if origin.Caffe {
		likely = cmp.Or(map[string]string{"torchvision": "caffe"}[likely], "raw")
	}
	s, err := preprocess.Preset(cmp.Or(f.preset, likely), input.Shape)
	if err != nil {
		return nil, err
	}
	if origin.SubtractsMean {
		s.Mean = nil
	}
	if changes.Scale, err = f.scale(); err != nil {
		return nil, err
	}
	if f.preset == "" && (changes.Mean != nil || changes.Scale != nil) {
		s.Mean, s.Scale = nil, nil // half of a guess would be a surprise
	}
	s = preprocess.Spec{
		Resize: either(changes.Resize, s.Resize), Crop: changes.Crop, Filter: changes.Filter, Layout: changes.Layout,
		Color: cmp.Or(changes.Color, s.Color), Mean: either(changes.Mean, s.Mean), Scale: either(changes.Scale, s.Scale),
	}
	if s, err = s.For(input.Shape); err != nil {
		return nil, fmt.Errorf("input %q: %w", input.Name, err)
	}
	return &s, nil
}

func (f *imageFlags) scale() ([]float32, error) {
	isFraction := func(v float32) bool { return v > 0 && v < 1 }
	switch {
	case slices.ContainsFunc(slices.Concat(f.changes.Mean, f.std), isFraction):
		return nil, errors.New("--mean and --std apply to pixels of 0 to 255; multiply torchvision's figures by 255")
	case f.std != nil && f.changes.Scale != nil:
		return nil, errors.New("give --scale or --std, not both")
	}
	scale := f.changes.Scale
	for _, std := range f.std {
		scale = append(scale, 1/std)
	}
	return scale, nil
}

func either[T any](given, otherwise []T) []T {
	if given != nil {
		return given
	}
	return otherwise
}
