package pass

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// elements returns the contents of a short tensor, such as a shape, or nil for any other.
func (s *shapes) elements(v *graph.Value) []*size {
	length := v.Shape.Size()
	if length < 1 || length > 2*tensor.MaxRank {
		return nil
	}
	if _, ok := s.contents[v]; !ok {
		if s.contents[v] = s.compute(v); len(s.contents[v]) != length {
			s.contents[v] = make([]*size, length)
		}
	}
	return s.contents[v]
}

func (s *shapes) compute(v *graph.Value) (elements []*size) {
	if v.DType.IsFloat() || v.Const == nil && v.Node == nil {
		return nil
	}
	if v.Const != nil {
		for _, n := range v.Const.Ints() {
			elements = append(elements, new(fixed(n)))
		}
		return elements
	}
	in := v.Node.Inputs
	switch op := v.Node.Op.(type) {
	case ops.Dims:
		for _, d := range s.of(in[0])[op.Start:op.End] {
			elements = append(elements, &d)
		}
	case ops.Concat:
		for _, part := range in {
			if len(v.Shape) == 1 {
				elements = append(elements, s.elements(part)...)
			}
		}
	case ops.Viewer, ops.Gather:
		return s.selected(v.Node)
	case ops.Map:
		for i := range v.Shape.Size() {
			elements = append(elements, s.evaluate(op.Expr.Flatten(), v.Node, i))
		}
	}
	return elements
}

// selected applies an operator that only moves elements to their positions.
func (s *shapes) selected(node *graph.Node) []*size {
	data := s.elements(node.Inputs[0])
	if data == nil {
		return nil
	}
	inputs := []*tensor.Tensor{tensor.OfInts(ops.Count(len(data))...).Select(tensor.RowMajor(node.Inputs[0].Shape))}
	for _, parameter := range node.Inputs[1:] {
		if parameter.Const == nil {
			return nil
		}
		inputs = append(inputs, parameter.Const)
	}
	positions, err := graph.Apply(node.Op, inputs...)
	if err != nil {
		return nil
	}
	return pick(data, positions[0].Ints())
}

// evaluate computes element i of a Map.
func (s *shapes) evaluate(program expr.Program, node *graph.Node, i int) *size {
	values := make([]*size, len(program))
	for at, instr := range program {
		switch {
		case instr.Type.IsFloat():
		case instr.Op == expr.OpConst:
			values[at] = new(fixed(int(instr.Type.Int(instr.Bits))))
		case instr.Op == expr.OpArg:
			if operand := s.elements(node.Inputs[instr.Bits]); len(operand) == 1 || len(operand) == node.Outputs[0].Shape.Size() {
				values[at] = operand[i%len(operand)]
			}
		default:
			values[at] = s.apply(instr, program[instr.Args[0]].Type, pick(values, instr.Args[:instr.Op.Arity()]))
		}
	}
	return values[len(values)-1]
}

func (s *shapes) apply(instr expr.Instr, operand tensor.DType, args []*size) *size {
	if condition := args[0]; instr.Op == expr.OpSelect && condition != nil {
		return args[2-min(1, condition.factor)]
	}
	if slices.Contains(args, nil) {
		return nil
	}
	a, b, op := *args[0], *args[len(args)-1], instr.Op
	small := func(s size) bool { return s.factor > 0 && s.factor <= math.MaxInt32 && len(s.symbols) < tensor.MaxRank }
	switch {
	case a.isFixed() && b.isFixed():
		bits := expr.Compute(op, instr.Type, operand, operand.FromInt(int64(a.factor)), operand.FromInt(int64(b.factor)), 0)
		return new(fixed(int(instr.Type.Int(bits))))
	case op == expr.OpCast && instr.Type.Size() >= 4, a.natural() && (op == expr.OpAbs || op == expr.OpMax && b.is(0)), op == expr.OpSub && b.is(0):
		return &a
	case a.natural() && (op == expr.OpEq && b.is(-1) || op == expr.OpLt && b.is(0)), op == expr.OpRem && b.is(1):
		return new(fixed(0))
	case op == expr.OpMul && small(a) && small(b):
		return new(a.times(b))
	case op == expr.OpAdd && b.isFixed():
		return new(s.divide(quotient{a, b.factor, 1}))
	case op == expr.OpDiv:
		return s.quotientOf(a, b)
	}
	return nil
}

func (s *shapes) quotientOf(a, b size) *size {
	if exact, ok := a.over(b); ok {
		return &exact
	}
	if !b.isFixed() || b.factor < 1 {
		return nil
	}
	if sym := a.symbol(); sym != nil && sym.quotient != nil && sym.quotient.stride == 1 {
		return new(s.divide(quotient{sym.quotient.of, sym.quotient.offset, b.factor}))
	}
	return new(s.divide(quotient{a, 0, b.factor}))
}
