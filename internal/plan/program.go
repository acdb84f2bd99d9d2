// Package plan turns a graph of known shapes into what every back end runs: a
// list of steps over strided views of a few buffers. It fuses epilogues, chooses
// layouts, makes views of reshapes, slices and concatenations, and lays out scratch memory.
package plan

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// Kind says who provides a buffer's memory.
type Kind uint8

// The kinds of buffer.
const (
	Scratch Kind = iota // a range of the caller's scratch memory
	Input
	Output
	Constant
)

// Buffer is a range of memory. Inputs, outputs and constants hold row-major tensors.
type Buffer struct {
	Kind   Kind
	Bytes  int
	Index  int            // of an Input or Output, among the graph's
	Offset int            // of Scratch, in bytes, once Allocate has run
	Const  *tensor.Tensor // of a Constant; a weight is the same tensor in every program of an engine

	over *Buffer // whose memory it takes over
}

// View is a tensor within a buffer.
type View struct {
	Buffer *Buffer
	DType  tensor.DType
	tensor.Layout
}

// With is a view of the same buffer through another layout.
func (v View) With(layout tensor.Layout) View { return View{v.Buffer, v.DType, layout} }

// Same reports whether v and other are the same elements in the same places.
func (v View) Same(other View) bool {
	if v.Buffer != other.Buffer || v.Offset != other.Offset || !v.Shape.Equal(other.Shape) {
		return false
	}
	for axis, d := range v.Shape {
		if d != 1 && v.Strides[axis] != other.Strides[axis] {
			return false
		}
	}
	return true
}

// Pitch returns the distance in elements from one pixel of an N x C x ... view
// to the next, if the channels are adjacent and all pixels follow at that distance.
func (v View) Pitch() (int, bool) { return pitchAlong(v.Layout, 1) }

func pitchAlong(l tensor.Layout, channelAxis int) (int, bool) {
	channels := l.Shape[channelAxis]
	if channels > 1 && l.Strides[channelAxis] != 1 {
		return 0, false
	}
	pitch, pixels := channels, 1
	for axis, d := range slices.Backward(l.Shape) {
		switch {
		case axis == channelAxis || d == 1:
			continue
		case pixels == 1:
			pitch = l.Strides[axis]
		case l.Strides[axis] != pitch*pixels:
			return pitch, false
		}
		pixels *= d
	}
	return pitch, pitch >= channels
}

func (v View) String() string {
	b := v.Buffer
	place := [...]string{
		Scratch: fmt.Sprint("scratch@", b.Offset), Input: fmt.Sprint("in", b.Index),
		Output: fmt.Sprint("out", b.Index), Constant: "const",
	}[b.Kind]
	return fmt.Sprintf("%v %v %s+%d%v", v.DType, v.Shape, place, v.Offset, v.Strides)
}

// Step is one kernel's work. No step has an empty result, or, before OverwriteOperands, one that overlaps what it reads.
//
// A Map's inputs are already broadcast to the shape of its result; a copy is a
// Map too. A Conv or a Pool reads and writes views that have a Pitch, and has
// two spatial axes or more: a Dense arrives as a 1x1 Conv.
type Step struct {
	Name    string
	Op      graph.Op
	In, Out []View

	// Epilogue, unless nil, turns each element of the operator's only result into
	// the one that is stored. Its operand 0 is that element, and its operand i is
	// the element of Operands[i-1], which has the result's shape, at the same index.
	Epilogue *expr.Expr
	Operands []View

	// Backwards is a hint to start with the last pixels, which the cache still holds from the step before.
	Backwards bool
	// OwnsPadding lets a kernel write anything between one pixel of its result and the next.
	OwnsPadding bool
}

// Views lists everything the step reads or writes.
func (s *Step) Views() []View { return slices.Concat(s.In, s.Operands, s.Out) }

// MultiplyAdds counts the arithmetic of a convolution or matrix product, and is zero for other steps.
func (s *Step) MultiplyAdds() int {
	switch op := s.Op.(type) {
	case Merged:
		total := 0
		for _, part := range op.Parts {
			total += part.MultiplyAdds()
		}
		return total
	case ops.Conv:
		return s.Out[0].Shape.Size() * s.In[ops.InWeights].Shape[1:].Size()
	case ops.Recur:
		return s.Out[0].Shape.Size() * s.In[ops.InRecurWeights].Shape[0]
	case ops.MatMul:
		return s.Out[0].Shape.Size() * s.In[0].Shape[len(s.In[0].Shape)-1]
	case ops.Attention:
		return (s.In[ops.InQueries].Shape.Size() + s.Out[0].Shape.Size()) * s.In[ops.InKeys].Shape[1]
	}
	return 0
}

// DataType is the type of the data on which the step does most of its arithmetic.
func (s *Step) DataType() tensor.DType {
	if merged, ok := s.Op.(Merged); ok {
		return slices.MaxFunc(merged.Parts, func(a, b *Step) int { return a.MultiplyAdds() - b.MultiplyAdds() }).DataType()
	}
	return s.Views()[0].DType
}

// Traffic is the least number of bytes that the step moves: each distinct element that it needs, once.
func (s *Step) Traffic() int {
	parts := []*Step{s}
	if merged, ok := s.Op.(Merged); ok {
		parts = merged.Parts
	}
	bytes := 0
	for _, v := range s.Views() {
		from, to := v.Span()
		elements := min(v.Shape.Size(), to-from)
		if reader := slices.IndexFunc(parts, func(p *Step) bool { return len(p.In) > 0 && p.In[0].Same(v) }); reader >= 0 {
			elements = min(elements, parts[reader].reach())
		}
		bytes += elements * v.DType.Size()
	}
	return bytes
}

// reach is the most elements of its first input that the step can read.
func (s *Step) reach() int {
	switch op := s.Op.(type) {
	case ops.Conv:
		return s.Out[0].Shape.With(1, s.In[0].Shape[1]).Size() * tensor.Shape(op.Kernel).Size()
	case ops.Gather:
		return s.Out[0].Shape.Size()
	}
	return math.MaxInt
}

func (s *Step) String() string {
	text := fmt.Sprintf("%s %q %v -> %v", graph.OpName(s.Op), s.Name, s.In, s.Out)
	if s.Epilogue != nil {
		text += fmt.Sprintf(" then {%v} with %v", s.Epilogue, s.Operands)
	}
	return text
}

// Program is a graph laid out for one set of input shapes.
type Program struct {
	Inputs, Outputs []View
	Steps           []*Step
	ScratchBytes    int // set by Allocate
}

func (p *Program) String() string {
	var text strings.Builder
	for _, step := range p.Steps {
		fmt.Fprintln(&text, step)
	}
	return text.String()
}
