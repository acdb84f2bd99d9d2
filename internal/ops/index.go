package ops

import (
	"fmt"
	"math"
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// Gather is NumPy's data[:, ..., i, j, ...]. Its inputs are the data and one or more int32 or
// int64 index tensors, which address consecutive axes from Axis on. The indices broadcast against
// each other, and their shape replaces those axes. A negative index counts from the back;
// one that is out of range is an IndexError.
type Gather struct {
	Axis int
}

// Infer implements graph.Op.
func (g Gather) Infer(in []graph.Info) ([]graph.Info, error) {
	if err := checkInputs(in, 2, 1+tensor.MaxRank); err != nil {
		return nil, err
	}
	shape, err := indexedShape(in[0].Shape, g.Axis, in[1:])
	if err != nil {
		return nil, err
	}
	return result(in[0].DType, shape)
}

// Carries implements graph.Carrier.
func (Gather) Carries(input int) bool { return input == 0 }

// Inline implements graph.Inliner: constant indices that rise evenly pick a view.
func (g Gather) Inline(b *graph.Builder, in []*graph.Value) []*graph.Value {
	if len(in) != 2 || in[1].Const == nil || len(in[1].Shape) > 1 || in[1].Const.Len() == 0 {
		return nil
	}
	indices, size, step := in[1].Const.Ints(), in[0].Shape[g.Axis], 1
	if size == tensor.Unknown && len(in[1].Shape) == 0 && indices[0] == 0 {
		size = 1 // the Squeeze refuses an empty axis
	}
	for i, index := range indices {
		at, err := ResolveIndex(int64(index), size)
		if indices[i] = at; i == 1 {
			step = at - indices[0]
		}
		if err != nil || step < 1 || at != indices[0]+i*step {
			return nil
		}
	}
	v := b.Add(Slice{Axes: []int{g.Axis}, Steps: []int{step}}, in[0], b.Ints(indices[0]), b.Ints(indices[len(indices)-1]+1))
	if len(in[1].Shape) == 0 {
		v = b.Add(Squeeze{Axes: []int{g.Axis}}, v)
	}
	return []*graph.Value{v}
}

// Eval implements graph.Op.
func (g Gather) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	y, width := tensor.New(out[0].DType, out[0].Shape), out[0].DType.Size()
	err := visitIndexed(in[0].Shape(), g.Axis, in[1:], func(picked, place, count int) {
		copy(y.Bytes()[picked*width:], in[0].Bytes()[place*width:][:count*width])
	})
	return []*tensor.Tensor{y}, err
}

// Scatter is a copy of the data in which the places that Gather would read are updated. Its
// inputs are the data, the updates, which have the shape of Gather's result, and the indices.
type Scatter struct {
	Axis int
	// Kind is Sum, Prod, Max or Min, to combine each update with what is there in the data's
	// own type. If it is empty the update replaces that, and of several for one place any may win.
	Kind Reduction `json:",omitempty"`
}

// Infer implements graph.Op.
func (s Scatter) Infer(in []graph.Info) ([]graph.Info, error) {
	if err := checkInputs(in, 3, 2+tensor.MaxRank); err != nil {
		return nil, err
	}
	data, updates := in[0], in[1]
	shape, err := indexedShape(data.Shape, s.Axis, in[2:])
	if err != nil {
		return nil, err
	}
	if updates.DType != data.DType || !updates.Shape.Compatible(shape) {
		return nil, fmt.Errorf("the updates are %v, but the indices pick %v %v", updates, data.DType, shape)
	}
	if _, ok := s.Kind.Step(); s.Kind != "" && (!ok || data.DType == tensor.Bool) {
		return nil, fmt.Errorf("cannot take the %s of %v", s.Kind, data)
	}
	return result(data.DType, data.Shape)
}

// Combine is the new value of a place, where operand 0 is its old value and operand 1 the update.
func (s Scatter) Combine(t tensor.DType) *expr.Expr {
	if step, ok := s.Kind.Step(); ok {
		return expr.Apply(step, expr.Arg(0, t), expr.Arg(1, t)).Cast(t)
	}
	return expr.Arg(1, t)
}

// Eval implements graph.Op.
func (s Scatter) Eval(in []*tensor.Tensor, _ []graph.Info) ([]*tensor.Tensor, error) {
	y := in[0].Clone()
	combine, operands := s.Combine(y.DType()).Flatten().Evaluator(), make([]tensor.Bits, 2)
	err := visitIndexed(y.Shape(), s.Axis, in[2:], func(picked, place, count int) {
		for i := range count {
			operands[0], operands[1] = y.Bits(place+i), in[1].Bits(picked+i)
			y.SetBits(place+i, combine(operands))
		}
	})
	return []*tensor.Tensor{y}, err
}

// IndexError reports an index that lies outside the axis it addresses.
type IndexError struct {
	Index int64
	Size  int // of the axis
}

func (e *IndexError) Error() string {
	text := fmt.Sprintf("index %d is outside the valid range %d to %d", e.Index, -e.Size, e.Size-1)
	if e.Size == 0 {
		text = fmt.Sprintf("index %d addresses an empty axis", e.Index)
	}
	// An int32 is often widened before it is used as an index, so its type is no guide.
	f := float64(math.Float32frombits(uint32(e.Index)))
	if e.Index == int64(int32(e.Index)) && f == math.Trunc(f) && math.Abs(f) >= 1 && math.Abs(f) <= 1<<24 {
		text += fmt.Sprintf("; it has the bits of the float32 %v, so floats may have been passed as integers", f)
	}
	return text
}

// ResolveIndex returns the position that an index addresses along an axis of the given size.
func ResolveIndex(index int64, size int) (int, error) {
	switch {
	case index < -int64(size) || index >= int64(size):
		return 0, &IndexError{Index: index, Size: size}
	case index < 0:
		return int(index) + size, nil
	}
	return int(index), nil
}

// IndexLayouts stretches the layouts of a Gather's or a Scatter's operands to the shape of the
// picked elements. The element at a position of that shape lies in the data at base.At(position)
// plus, for each i, the resolved index at indices[i].At(position) times data.Strides[axis+i].
func IndexLayouts(data tensor.Layout, axis int, indices []tensor.Layout) (base tensor.Layout, stretched []tensor.Layout) {
	shapes := make([]tensor.Shape, len(indices))
	for i, l := range indices {
		shapes[i] = l.Shape
	}
	common, _ := tensor.Broadcast(shapes...) // Infer has checked them
	end := axis + len(indices)
	shape := slices.Concat(data.Shape[:axis], common, data.Shape[end:])
	for _, l := range indices {
		strides := slices.Concat(make([]int, axis), l.Broadcast(common).Strides, make([]int, len(data.Shape)-end))
		stretched = append(stretched, tensor.Layout{Shape: shape, Strides: strides, Offset: l.Offset})
	}
	strides := slices.Concat(data.Strides[:axis], make([]int, len(common)), data.Strides[end:])
	return tensor.Layout{Shape: shape, Strides: strides, Offset: data.Offset}, stretched
}

func indexedShape(data tensor.Shape, axis int, indices []graph.Info) (tensor.Shape, error) {
	if axis < 0 || axis > len(data)-len(indices) {
		return nil, fmt.Errorf("shape %v does not have %d axes from axis %d on", data, len(indices), axis)
	}
	shapes := make([]tensor.Shape, len(indices))
	for i, index := range indices {
		if index.DType != tensor.Int32 && index.DType != tensor.Int64 {
			return nil, fmt.Errorf("indices must be int32 or int64, not %v", index.DType)
		}
		shapes[i] = index.Shape
	}
	common, err := tensor.Broadcast(shapes...)
	return slices.Concat(data[:axis], common, data[axis+len(indices):]), err
}

// visitIndexed visits each run of picked elements: its row-major place among them, its place in the data and its length.
func visitIndexed(shape tensor.Shape, axis int, indices []*tensor.Tensor, visit func(picked, place, count int)) error {
	data, layouts := tensor.RowMajor(shape), make([]tensor.Layout, len(indices))
	for i, t := range indices {
		layouts[i] = tensor.RowMajor(t.Shape())
	}
	base, layouts := IndexLayouts(data, axis, layouts)
	inner := shape[axis+len(indices):]
	for run, position := range base.Shape[:len(base.Shape)-len(inner)].Indices() {
		place := base.At(position)
		for i, t := range indices {
			at, err := ResolveIndex(t.Int(layouts[i].At(position)), shape[axis+i])
			if err != nil {
				return err
			}
			place += at * data.Strides[axis+i]
		}
		visit(run*inner.Size(), place, inner.Size())
	}
	return nil
}
