package export

import (
	"math"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

var operators = map[expr.Prim]string{
	expr.OpAdd: "Add", expr.OpSub: "Sub", expr.OpMul: "Mul", expr.OpDiv: "Div", expr.OpMin: "Min", expr.OpMax: "Max",
	expr.OpNeg: "Neg", expr.OpAbs: "Abs", expr.OpSqrt: "Sqrt", expr.OpFloor: "Floor", expr.OpCeil: "Ceil", expr.OpRound: "Round",
	expr.OpExp: "Exp", expr.OpLog: "Log", expr.OpPow: "Pow", expr.OpTanh: "Tanh", expr.OpErf: "Erf",
	expr.OpSin: "Sin", expr.OpCos: "Cos", expr.OpAtan: "Atan", expr.OpEq: "Equal", expr.OpLt: "Less", expr.OpLe: "LessOrEqual",
	expr.OpAnd: "And", expr.OpOr: "Or", expr.OpXor: "Xor", expr.OpNot: "Not", expr.OpSelect: "Where",
}

// speller writes an expression as nodes.
type speller struct {
	*writer
	inputs  []*graph.Value
	spelled map[*expr.Expr]string
	refused bool
}

func (w *writer) formula(e *expr.Expr, inputs []*graph.Value) string {
	s := speller{writer: w, inputs: inputs, spelled: map[*expr.Expr]string{}}
	e = e.Simplify()
	name, read := s.spell(e), map[*graph.Value]bool{}
	if s.refused {
		return ""
	}
	for _, node := range e.Nodes() {
		if node.Op == expr.OpArg {
			read[inputs[node.Bits]] = true
		}
	}
	for _, in := range inputs {
		if !read[in] && len(in.Shape) > 0 { // it only gives the result its shape
			name = w.add("Expand", nil, name, w.add("Shape", nil, w.read(in)))
		}
	}
	return name
}

func (s *speller) spell(e *expr.Expr) string {
	if s.spelled[e] == "" {
		if s.spelled[e] = s.idiom(e); s.spelled[e] == "" {
			s.spelled[e] = s.primitive(e)
		}
	}
	return s.spelled[e]
}

// idiom spells what runtimes fuse in the way that they look for.
func (s *speller) idiom(e *expr.Expr) string {
	if e.Op == expr.OpCast && e.Type.IsQuantized() && e.Args[0].Type == tensor.Float32 {
		x, zero, shifted := e.Args[0].WithConstant(expr.OpAdd)
		if !shifted {
			x, zero = e.Args[0], 0
		}
		if x.Op == expr.OpRound && zero == e.Type.Float(e.Type.FromFloat(zero)) {
			x, scale := x.Args[0], 1.0
			if unscaled, factor, ok := x.WithConstant(expr.OpMul); ok && factor > 0 {
				x, scale = unscaled, 1/factor
			}
			return s.add("QuantizeLinear", nil, s.spell(x), s.number(tensor.Float32, scale), s.number(e.Type, zero))
		}
	}
	if codes := widenedCodes(e); codes != nil {
		return s.linear("DequantizeLinear", s.spell(codes), codes.Type, 1)
	}
	if x, scale, ok := e.WithConstant(expr.OpMul); ok && scale > 0 && widenedCodes(x) != nil {
		return s.linear("DequantizeLinear", s.spell(x.Args[0]), x.Args[0].Type, scale)
	}
	if !e.Type.IsFloat() {
		return ""
	}
	if x, hi, ok := e.WithConstant(expr.OpMin); ok {
		lo := math.Inf(-1)
		if inner, bound, ok := x.WithConstant(expr.OpMax); ok {
			x, lo = inner, bound
		}
		return s.add("Clip", nil, s.spell(x), s.number(e.Type, lo), s.number(e.Type, hi))
	}
	if x, lo, ok := e.WithConstant(expr.OpMax); ok && lo == 0 {
		return s.add("Relu", nil, s.spell(x))
	}
	return ""
}

func widenedCodes(e *expr.Expr) *expr.Expr {
	if e.Op == expr.OpCast && e.Type == tensor.Float32 && e.Args[0].Type.IsQuantized() {
		return e.Args[0]
	}
	return nil
}

func (s *speller) primitive(e *expr.Expr) string {
	switch e.Op {
	case expr.OpArg:
		return s.read(s.inputs[e.Bits])
	case expr.OpConst:
		scalar := tensor.New(e.Type, nil)
		scalar.SetBits(0, e.Bits)
		return s.constant(scalar)
	case expr.OpCast:
		return s.cast(s.spell(e.Args[0]), written(e.Args[0].Type), written(e.Type))
	case expr.OpFMA:
		return s.add("Add", nil, s.spell(e.Args[0].Mul(e.Args[1])), s.spell(e.Args[2]))
	}
	args := make([]string, len(e.Args))
	for i, arg := range e.Args {
		args[i] = s.spell(arg)
	}
	name := operators[e.Op]
	switch {
	case e.Op == expr.OpRem:
		return s.add("Mod", attributes{"fmod": true}, args...)
	case e.Op >= expr.OpAnd && e.Op <= expr.OpNot && e.Type != tensor.Bool:
		name = "Bitwise" + name
	case name == "":
		s.refused = true
	}
	return s.add(name, nil, args...)
}
