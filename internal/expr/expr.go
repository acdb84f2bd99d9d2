// Package expr defines the typed scalar expressions that serve as elementwise
// operators and as the epilogues of heavier kernels. An activation is written
// once, over the primitives here; the evaluator in this package defines what
// they compute, and each back end emits or interprets them.
package expr

import (
	"fmt"
	"slices"

	"github.com/octane/octane/internal/tensor"
)

// Prim is a primitive operation. Every back end computes the exact ones bit
// for bit (a NaN's payload aside). It may approximate the transcendental ones,
// Exp to Atan, to within a few units in the last place.
type Prim uint8

// The primitives. Integer arithmetic wraps. Floats round to nearest even.
const (
	OpArg     Prim = iota + 1 // the operand numbered Bits
	OpConst                   // the constant Bits
	OpCast                    // as tensor.DType.Convert: from float to integer it truncates and saturates
	OpBitcast                 // the same bits in another type of the same size
	OpAdd
	OpSub
	OpMul
	OpDiv // integers truncate, and give zero for a divisor of zero
	OpRem // has the dividend's sign; integers give zero for a divisor of zero
	OpFMA // a*b+c, rounded once
	OpMin // NaN if either operand is
	OpMax // NaN if either operand is
	OpNeg
	OpAbs
	OpSqrt
	OpFloor
	OpCeil
	OpRound // half to even
	OpExp
	OpLog
	OpPow
	OpTanh
	OpErf
	OpSin
	OpCos
	OpAtan
	OpEq
	OpLt
	OpLe
	OpAnd // bitwise on integers
	OpOr
	OpXor
	OpNot
	OpShl    // zero once the count, read as unsigned, reaches the width
	OpShr    // arithmetic on signed types; such a count shifts every bit out
	OpSelect // the second operand where the first holds, else the third
)

// class is a set of element types.
type class uint8

const (
	floats class = 1 << iota
	integers
	bools
	halves
	numbers  = floats | integers
	anything = numbers | bools | halves
)

func classOf(t tensor.DType) class {
	switch {
	case t.IsHalf():
		return halves
	case t.IsFloat():
		return floats
	case t.IsInteger():
		return integers
	case t == tensor.Bool:
		return bools
	}
	return 0
}

var prims = [...]struct {
	name  string
	arity int
	takes class
}{
	OpArg: {"arg", 0, anything}, OpConst: {"const", 0, anything},
	OpCast: {"cast", 1, anything}, OpBitcast: {"bitcast", 1, numbers | halves},
	OpAdd: {"add", 2, numbers}, OpSub: {"sub", 2, numbers}, OpMul: {"mul", 2, numbers},
	OpDiv: {"div", 2, numbers}, OpRem: {"rem", 2, numbers}, OpFMA: {"fma", 3, floats},
	OpMin: {"min", 2, numbers}, OpMax: {"max", 2, numbers},
	OpNeg: {"neg", 1, numbers}, OpAbs: {"abs", 1, numbers}, OpSqrt: {"sqrt", 1, floats},
	OpFloor: {"floor", 1, floats}, OpCeil: {"ceil", 1, floats}, OpRound: {"round", 1, floats},
	OpExp: {"exp", 1, floats}, OpLog: {"log", 1, floats}, OpPow: {"pow", 2, floats},
	OpTanh: {"tanh", 1, floats}, OpErf: {"erf", 1, floats},
	OpSin: {"sin", 1, floats}, OpCos: {"cos", 1, floats}, OpAtan: {"atan", 1, floats},
	OpEq: {"eq", 2, numbers | bools}, OpLt: {"lt", 2, numbers}, OpLe: {"le", 2, numbers},
	OpAnd: {"and", 2, integers | bools}, OpOr: {"or", 2, integers | bools},
	OpXor: {"xor", 2, integers | bools}, OpNot: {"not", 1, integers | bools},
	OpShl: {"shl", 2, integers}, OpShr: {"shr", 2, integers},
	OpSelect: {"select", 3, numbers | bools},
}

func (p Prim) valid() bool { return p >= OpArg && p <= OpSelect }

func (p Prim) String() string { return prims[p].name }

// Arity is the number of operands that p takes.
func (p Prim) Arity() int { return prims[p].arity }

// Expr is a node of an expression. Nodes are immutable and may be shared.
// The 16-bit floats only store values: they are cast to float32 for arithmetic.
type Expr struct {
	Op   Prim
	Type tensor.DType
	Args []*Expr
	Bits tensor.Bits // the number of an OpArg, or the value of an OpConst
}

// Check reports the first primitive in e whose operands have the wrong types.
func (e *Expr) Check() error {
	for _, node := range e.Nodes() {
		if !node.wellTyped() {
			types := make([]tensor.DType, len(node.Args))
			for i, arg := range node.Args {
				types[i] = arg.Type
			}
			return fmt.Errorf("%v cannot make %v from %v", node.Op, node.Type, types)
		}
	}
	return nil
}

func (e *Expr) wellTyped() bool {
	args, takes := e.Args, prims[e.Op].takes
	if len(args) != e.Op.Arity() || !e.Type.Valid() {
		return false
	}
	switch e.Op {
	case OpArg, OpConst, OpCast:
		return true
	case OpBitcast:
		return classOf(e.Type)&takes != 0 && e.Type.Size() == args[0].Type.Size()
	case OpSelect:
		if args[0].Type != tensor.Bool {
			return false
		}
		args = args[1:]
	}
	operand := args[0].Type
	return classOf(operand)&takes != 0 && e.Type == resultType(e.Op, operand) &&
		!slices.ContainsFunc(args, func(arg *Expr) bool { return arg.Type != operand })
}

func resultType(op Prim, operand tensor.DType) tensor.DType {
	if op == OpEq || op == OpLt || op == OpLe {
		return tensor.Bool
	}
	return operand
}

// Nodes lists each node of e once, operands before their users and e last.
func (e *Expr) Nodes() []*Expr { return e.order().nodes }

// order lists nodes and finds their positions. Most expressions are so small that a search beats a map.
type order struct {
	nodes     []*Expr
	positions map[*Expr]int // nil while there are few
}

const fewNodes = 32

func (e *Expr) order() order {
	o := order{nodes: make([]*Expr, 0, 8)}
	o.visit(e)
	return o
}

func (o *order) position(node *Expr) int {
	if o.positions == nil {
		return slices.Index(o.nodes, node)
	}
	if at, ok := o.positions[node]; ok {
		return at
	}
	return -1
}

func (o *order) visit(node *Expr) {
	if o.position(node) >= 0 {
		return
	}
	for _, arg := range node.Args {
		o.visit(arg)
	}
	if o.nodes = append(o.nodes, node); len(o.nodes) == fewNodes {
		o.positions = map[*Expr]int{}
	}
	for o.positions != nil && len(o.positions) < len(o.nodes) {
		at := len(o.positions)
		o.positions[o.nodes[at]] = at
	}
}

// Rewrite rebuilds e from the leaves up. The rule sees each node after its
// operands were rewritten, and returns that node or one to stand for it.
func (e *Expr) Rewrite(rule func(*Expr) *Expr) *Expr {
	o := e.order()
	done, rebuilt, args := make([]*Expr, len(o.nodes)), make([]Expr, len(o.nodes)), make([]*Expr, 0, 2*len(o.nodes))
	for i, node := range o.nodes {
		first := len(args)
		for _, arg := range node.Args {
			args = append(args, done[o.position(arg)])
		}
		rebuilt[i] = Expr{node.Op, node.Type, slices.Clip(args[first:]), node.Bits}
		done[i] = rule(&rebuilt[i])
	}
	return done[len(done)-1]
}

// Bind returns e with args[i] in the place of operand i.
func (e *Expr) Bind(args ...*Expr) *Expr {
	return e.Rewrite(func(node *Expr) *Expr {
		if node.Op == OpArg {
			return args[node.Bits]
		}
		return node
	})
}

// Constant returns the value of an OpConst.
func (e *Expr) Constant() (float64, bool) {
	if e.Op != OpConst {
		return 0, false
	}
	return e.Type.Float(e.Bits), true
}
