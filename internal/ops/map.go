package ops

import (
	"errors"
	"fmt"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// Map computes an expression at each position of its inputs, which broadcast
// against each other. Input i is the expression's operand i.
type Map struct {
	Expr *expr.Expr
}

// Elementwise adds a Map whose expression is formula, applied to operands that stand for the inputs.
func Elementwise(b *graph.Builder, formula func(x ...*expr.Expr) *expr.Expr, inputs ...*graph.Value) *graph.Value {
	operands := make([]*expr.Expr, len(inputs))
	for i, in := range inputs {
		operands[i] = expr.Arg(i, in.DType)
	}
	return b.Add(Map{formula(operands...)}, inputs...)
}

// Cast converts v to another type, unless it has that type.
func Cast(b *graph.Builder, v *graph.Value, to tensor.DType) *graph.Value {
	if v.DType == to {
		return v
	}
	return b.Add(Map{expr.Arg(0, v.DType).Cast(to)}, v)
}

// Infer implements graph.Op.
func (m Map) Infer(in []graph.Info) ([]graph.Info, error) {
	if m.Expr == nil {
		return nil, errors.New("has no expression")
	}
	if err := m.Expr.Check(); err != nil {
		return nil, err
	}
	for _, node := range m.Expr.Nodes() {
		if node.Op == expr.OpArg && (node.Bits >= tensor.Bits(len(in)) || in[node.Bits].DType != node.Type) {
			return nil, fmt.Errorf("operand %d is %v, but the inputs are %v", node.Bits, node.Type, in)
		}
	}
	shapes := make([]tensor.Shape, len(in))
	for i, info := range in {
		shapes[i] = info.Shape
	}
	shape, err := tensor.Broadcast(shapes...)
	if err != nil {
		return nil, err
	}
	return result(m.Expr.Type, shape)
}

// Carries implements graph.Carrier.
func (m Map) Carries(int) bool { return m.Expr.Op == expr.OpCast && m.Expr.Args[0].Op == expr.OpArg }

// Eval implements graph.Op.
func (m Map) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	y := tensor.New(out[0].DType, out[0].Shape)
	layouts := make([]tensor.Layout, len(in))
	for i, t := range in {
		layouts[i] = tensor.RowMajor(t.Shape()).Broadcast(y.Shape())
	}
	evaluate, operands := m.Expr.Flatten().Evaluator(), make([]tensor.Bits, len(in))
	for flat, index := range y.Shape().Indices() {
		for i, t := range in {
			operands[i] = t.Bits(layouts[i].At(index))
		}
		y.SetBits(flat, evaluate(operands))
	}
	return only(y)
}
