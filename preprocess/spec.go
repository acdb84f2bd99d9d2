// Package preprocess turns image files into a network's input, as Pillow and torchvision do.
package preprocess

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/octane/octane/internal/tensor"
)

// Spec says how an image becomes a tensor: it is resized, its centre is cropped, and each
// pixel, from 0 to 255, becomes (pixel - Mean) * Scale. The zero Spec changes nothing.
type Spec struct {
	// Resize is a height and a width, or one number: the length of the shorter side.
	Resize []int `json:"resize,omitempty"`
	// Crop is a height and a width, or one number for both. A smaller image is padded with black.
	Crop   []int  `json:"crop,omitempty"`
	Filter Filter `json:"filter,omitempty"`
	Color  Color  `json:"color,omitempty"`
	Layout Layout `json:"layout,omitempty"`
	// Mean and Scale hold one number, or one for each channel in the tensor's order.
	Mean  []float32 `json:"mean,omitempty"`
	Scale []float32 `json:"scale,omitempty"`
}

// Filter is a way of resampling. The default is Bilinear.
type Filter string

// The filters are Pillow's: when they shrink an image, they widen so as not to alias.
const (
	Bilinear Filter = "bilinear"
	Bicubic  Filter = "bicubic"
	Lanczos  Filter = "lanczos"
)

// Color names a tensor's channels. The default is RGB.
type Color string

// The channel orders.
const (
	RGB  Color = "rgb"
	BGR  Color = "bgr"
	Grey Color = "grey"
)

// Layout is the order of a tensor's axes. The default is NCHW.
type Layout string

// The layouts.
const (
	NCHW Layout = "nchw"
	NHWC Layout = "nhwc"
)

// MaxPixels limits the size of an image, both as it is stored and as it is resized.
const MaxPixels = 1 << 27

// Validate reports the first field that makes no sense.
func (s Spec) Validate() error {
	if _, ok := kernels[s.Filter]; !ok {
		return fmt.Errorf("unknown filter %q; use bilinear, bicubic or lanczos", s.Filter)
	}
	if !slices.Contains([]Color{"", RGB, BGR, Grey}, s.Color) {
		return fmt.Errorf("unknown color %q; use rgb, bgr or grey", s.Color)
	}
	if !slices.Contains([]Layout{"", NCHW, NHWC}, s.Layout) {
		return fmt.Errorf("unknown layout %q; use nchw or nhwc", s.Layout)
	}
	for _, size := range [][]int{s.Resize, s.Crop} {
		if len(size) > 2 || len(size) > 0 && !withinLimit(pair(size)) {
			return fmt.Errorf("image size %v is not one or two positive numbers, of at most %d pixels", size, MaxPixels)
		}
	}
	for _, values := range [][]float32{s.Mean, s.Scale} {
		if len(values) > 1 && len(values) != s.channels() {
			return fmt.Errorf("mean or scale %v has %d numbers, but the image has %d channels", values, len(values), s.channels())
		}
		if slices.ContainsFunc(values, func(v float32) bool { return math.IsNaN(float64(v - v)) }) {
			return fmt.Errorf("mean or scale %v is not finite", values)
		}
	}
	return nil
}

// For completes s from the shape of a network's input: the layout, whether it is grey, and
// its size, which s crops to if it resizes, and otherwise stretches to. It refuses a Spec that
// contradicts the shape.
func (s Spec) For(shape tensor.Shape) (Spec, error) {
	if s.Layout == "" {
		s.Layout = layoutOf(shape)
	}
	channels, height, width := s.Layout.split(shape)
	if channels != 1 && channels != 3 {
		return s, fmt.Errorf("shape %v is not that of a batch of images, with 1 or 3 channels", shape)
	}
	if s.Color == "" {
		if s.Color = RGB; channels == 1 {
			s.Color = Grey
		}
	}
	if err := s.Validate(); err != nil {
		return s, err
	}
	if s.channels() != channels {
		return s, fmt.Errorf("%s images have %d channels, but shape %v has %d", s.Color, s.channels(), shape, channels)
	}
	size := tensor.Shape{height, width}
	switch {
	case len(s.Crop) > 0:
		if h, w := pair(s.Crop); !size.Compatible(tensor.Shape{h, w}) {
			return s, fmt.Errorf("a crop of %dx%d does not fit shape %v", h, w, shape)
		}
	case !size.Static():
	case len(s.Resize) == 0:
		s.Resize = size
	case !size.Equal(s.Resize):
		s.Crop = size
	}
	return s, s.Validate()
}

// String describes the steps in one line.
func (s Spec) String() string {
	var steps []string
	add := func(given int, format string, args ...any) {
		if given > 0 {
			steps = append(steps, fmt.Sprintf(format, args...))
		}
	}
	add(len(s.Color), "%s", s.Color)
	add(len(s.Resize), "resize %v", tensor.Shape(s.Resize))
	add(len(s.Filter), "%s", s.Filter)
	add(len(s.Crop), "crop %v", tensor.Shape(s.Crop))
	add(len(s.Mean), "mean %.5g", s.Mean)
	add(len(s.Scale), "scale %.5g", s.Scale)
	add(len(s.Layout), "%s", s.Layout)
	return strings.Join(steps, ", ")
}

func (s Spec) channels() int {
	if s.Color == Grey {
		return 1
	}
	return 3
}

func layoutOf(shape tensor.Shape) Layout {
	if channels, _, _ := NCHW.split(shape); channels == 1 || channels == 3 {
		return NCHW
	}
	return NHWC
}

// split returns zeros for a shape that has not four axes.
func (l Layout) split(shape tensor.Shape) (channels, height, width int) {
	switch {
	case len(shape) != 4:
		return 0, 0, 0
	case l == NHWC:
		return shape[3], shape[1], shape[2]
	}
	return shape[1], shape[2], shape[3]
}

func pair(size []int) (height, width int) { return size[0], size[len(size)-1] }

func withinLimit(height, width int) bool { return height > 0 && width > 0 && height <= MaxPixels/width }
