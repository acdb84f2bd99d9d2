package ops

import (
	"fmt"
	"iter"

	"github.com/octane/octane/internal/tensor"
)

// Padding says how a Window's padding is chosen.
type Padding uint8

// The Same modes pad so that the output has ceil(input / stride) elements.
const (
	PadExplicit  Padding = iota
	PadSameUpper         // an odd element of padding goes after
	PadSameLower         // an odd element of padding goes before
)

// maxWindowAttribute keeps products of a window's attributes far from overflow.
const maxWindowAttribute = 1 << 24

// Window slides over the spatial axes of an N x C x ... tensor.
type Window struct {
	Kernel    []int
	Strides   []int   `json:",omitempty"` // nil means ones
	Dilations []int   `json:",omitempty"` // nil means ones
	Pads      []int   `json:",omitempty"` // before each axis, then after each; nil means zeros
	Padding   Padding `json:",omitempty"`
	Ceil      bool    `json:",omitempty"` // keep a last window that overhangs the padding
}

// Sweep is a Window's path along one axis. Tap k of output o reads input
// o*Stride - Before + k*Dilation.
type Sweep struct {
	In, Out                  int // Unknown together, and then the Same modes leave the padding open
	Kernel, Stride, Dilation int
	Before, After            int
}

// Extent is the distance that the taps span.
func (s Sweep) Extent() int { return (s.Kernel-1)*s.Dilation + 1 }

// Sweeps resolves the window for an input of shape N x C x ....
func (w Window) Sweeps(input tensor.Shape) ([]Sweep, error) {
	rank := len(w.Kernel)
	fits := func(attribute []int, length, least int) bool {
		for _, v := range attribute {
			if v < least || v > maxWindowAttribute {
				return false
			}
		}
		return len(attribute) == 0 || len(attribute) == length
	}
	if rank == 0 || len(input) != rank+2 || w.Padding > PadSameLower || !fits(w.Kernel, rank, 1) ||
		!fits(w.Strides, rank, 1) || !fits(w.Dilations, rank, 1) || !fits(w.Pads, 2*rank, 0) {
		return nil, fmt.Errorf("window %+v does not suit an input of shape %v", w, input)
	}
	at := func(attribute []int, i, absent int) int {
		if len(attribute) == 0 {
			return absent
		}
		return attribute[i]
	}
	sweeps := make([]Sweep, rank)
	for i := range sweeps {
		s := Sweep{
			In: input[2+i], Out: tensor.Unknown, Kernel: w.Kernel[i],
			Stride: at(w.Strides, i, 1), Dilation: at(w.Dilations, i, 1),
			Before: at(w.Pads, i, 0), After: at(w.Pads, rank+i, 0),
		}
		if s.In != tensor.Unknown && !w.resolve(&s) {
			return nil, fmt.Errorf("a window of %v does not fit in an input of shape %v", tensor.Shape(w.Kernel), input)
		}
		sweeps[i] = s
	}
	return sweeps, nil
}

func (w Window) resolve(s *Sweep) bool {
	if w.Padding != PadExplicit {
		s.Out = (s.In + s.Stride - 1) / s.Stride
		total := max(0, (s.Out-1)*s.Stride+s.Extent()-s.In)
		if s.Before = total / 2; w.Padding == PadSameLower {
			s.Before = total - total/2
		}
		s.After = total - s.Before
		return true
	}
	room := s.In + s.Before + s.After - s.Extent()
	if w.Ceil {
		room += s.Stride - 1
	}
	s.Out = room/s.Stride + 1
	if w.Ceil && (s.Out-1)*s.Stride >= s.In+s.Before { // no window starts beyond the input
		s.Out--
	}
	return room >= 0
}

func sweptShape(batch, channels int, sweeps []Sweep) tensor.Shape {
	shape := tensor.Shape{batch, channels}
	for _, s := range sweeps {
		shape = append(shape, s.Out)
	}
	return shape
}

// taps visits the window at an output position. It yields each tap's row-major
// number and its place in the input plane, and leaves out those in the padding.
func (w Window) taps(sweeps []Sweep, output []int) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for tap, k := range tensor.Shape(w.Kernel).Indices() {
			place, inside := 0, true
			for axis, s := range sweeps {
				i := output[axis]*s.Stride - s.Before + k[axis]*s.Dilation
				place, inside = place*s.In+i, inside && i >= 0 && i < s.In
			}
			if inside && !yield(tap, place) {
				return
			}
		}
	}
}
