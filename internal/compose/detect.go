package compose

import (
	"math"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// Rejected is the score of a box that Suppress is to pass over.
var Rejected = math.Inf(-1)

// Detections are the best boxes of each image, from the highest score down. Where there
// are fewer than there is room for, Valid is false and the rest means nothing.
type Detections struct {
	Boxes                  Value // B x M x 4
	Scores, Classes, Valid Value // B x M
	Positions              Value // B x M, among the boxes given
}

// Detect suppresses overlapping boxes within each class, and keeps the best op.Keep of all classes.
// The boxes and the scores are as for ops.Suppress.
func (b *Builder) Detect(op ops.Suppress, boxes, scores Value) Detections {
	most, classes := op.Keep, scores.Shape[1]
	if classes < 1 {
		b.Failf("scores of shape %v do not have a fixed number of classes", scores.Shape)
	}
	op.Keep = max(min(op.Candidates, most), (most+classes-1)/classes)
	kept := b.Add(op, boxes, scores)
	scores = kept.AtLeast(0).Select(scores.Gather(0, kept.IndicesAlong(2)...), Rejected).Merge(1, 3)
	order := b.Add(ops.Rank{Axis: 1}, scores, b.Vector(most))
	best := order.IndicesAlong(1)
	d := Detections{Scores: scores.Gather(0, best...), Classes: order.Div(op.Keep)}
	d.Valid = d.Scores.Greater(Rejected)
	d.Positions = kept.Merge(1, 3).Gather(0, best...)
	d.Boxes = boxes.Gather(0, best[0], d.Classes.Min(boxes.Dim(1).Sub(1)), d.Positions)
	return d
}

// Count is the number of detections in each image, as B x 1 int32s.
func (d Detections) Count() Value { return d.Valid.Cast(tensor.Int32).Reduce(ops.Sum, 1) }

// WithoutClass rejects one class of B x C x N scores, unless it is negative.
func (v Value) WithoutClass(class int) Value {
	if class < 0 {
		return v
	}
	return v.Positions(1).Equal(class).Select(Rejected, v)
}

// Corners turns ... x 2 centres and sizes into ... x 4 boxes: left, top, right and bottom.
func (b *Builder) Corners(centres, sizes Value) Value {
	return b.corners(func(x ...*expr.Expr) *expr.Expr { return x[2].FMA(x[0], x[1]) }, centres, sizes)
}

// MoveBoxes is Corners after ... x 4 offsets: two that move a centre by fractions of the size, and two logarithms that scale the size.
func (b *Builder) MoveBoxes(centres, sizes, offsets Value) Value {
	last := offsets.Rank() - 1
	return b.corners(func(x ...*expr.Expr) *expr.Expr {
		return expr.Apply(expr.OpExp, x[4]).Mul(x[2]).FMA(x[0], x[3].FMA(x[2], x[1]))
	}, centres, sizes, offsets.Slice(last, 0, 2), offsets.Slice(last, 2, 4))
}

// corners computes a formula of pairs twice. Its first operand is -0.5 for the near corner, and 0.5 for the far one.
func (b *Builder) corners(formula func(x ...*expr.Expr) *expr.Expr, pairs ...Value) Value {
	operands := []Value{b.Const(tensor.Of(tensor.Shape{2, 1}, []float32{-0.5, 0.5}))}
	for _, pair := range pairs {
		operands = append(operands, pair.Unsqueeze(pair.Rank()-1))
	}
	boxes := b.Map(formula, operands...)
	return boxes.Merge(boxes.Rank()-2, boxes.Rank())
}

// Rows keeps the rows of v that a bool vector chooses. Only the last step depends on how many those are.
func (v Value) Rows(chosen Value) Value {
	order := v.b.Add(ops.Rank{}, chosen.Cast(tensor.Uint8), chosen.AllDims())
	return v.Gather(0, order).Slice(0, 0, chosen.Cast(tensor.Int64).Reduce(ops.Sum, 0))
}
