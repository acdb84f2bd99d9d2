package cpu

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// selection chooses the instructions of a formula.
type selection struct {
	*builder
	formula  *formula
	given    bool
	operands []plan.View
	grid     grid
	numbers  map[*expr.Expr]int // of the values
}

// prepare simplifies e and makes equal nodes one.
func (s *selection) prepare(e *expr.Expr) *expr.Expr {
	var nodes []*expr.Expr
	for _, instr := range e.Simplify().Flatten() {
		node := &expr.Expr{Op: instr.Op, Type: instr.Type, Bits: instr.Bits}
		for _, arg := range instr.Args[:instr.Op.Arity()] {
			node.Args = append(node.Args, nodes[arg])
		}
		nodes = append(nodes, node)
	}
	return nodes[len(nodes)-1]
}

func (s *selection) value(e *expr.Expr) int {
	if number, ok := s.numbers[e]; ok {
		return number
	}
	f, v := s.formula, value{size: e.Type.Size()}
	switch {
	case e.Op == expr.OpConst:
		v.constant = repeated(e.Type, e.Bits, tileColumns)
	case e.Op == expr.OpArg && !s.given:
		v.operand = s.matrix(s.operands[e.Bits], s.grid)
	case e.Op == expr.OpArg && e.Bits > 0:
		v.operand = s.matrix(s.operands[e.Bits-1], s.grid)
	case e.Op == expr.OpArg:
		v.given = true
	default:
		in, args := s.choose(e)
		for _, arg := range args {
			in.args = append(in.args, s.value(arg))
		}
		in.result = len(f.values)
		f.instructions = append(f.instructions, in)
	}
	s.numbers[e], f.values = len(f.values), append(f.values, v)
	return s.numbers[e]
}

func repeated(dtype tensor.DType, bits tensor.Bits, count int) []byte {
	row := allocate(count * dtype.Size())
	for i := 0; i < len(row); i += dtype.Size() {
		simd.Write(start(row[i:]), dtype.Size(), bits)
	}
	return row
}

// choose returns the instruction that computes e from the fewest steps before, and its operands.
func (s *selection) choose(e *expr.Expr) (instruction, []*expr.Expr) {
	if chain, args := endingChain(e); args[0] != e && s.set.Chain(chain) != nil {
		return instruction{kernel: s.set.Chain(chain), factor: chain.Factor, lo: chain.Lo, hi: chain.Hi}, args
	}
	for _, f := range functions {
		if args := f.match(e); args != nil && s.set.Named(f.name) != nil {
			return instruction{kernel: s.set.Named(f.name)}, args
		}
	}
	types := make([]tensor.DType, len(e.Args))
	for i, arg := range e.Args {
		types[i] = arg.Type
	}
	return instruction{kernel: s.set.Primitive(e.Op, e.Type, types...)}, e.Args
}

// endingChain splits e into the longest Chain that it ends with, and that chain's operands.
// The bounds of a quantised result include those of its type.
func endingChain(e *expr.Expr) (expr.Chain, []*expr.Expr) {
	c, _ := (*expr.Expr)(nil).Chain()
	y := e
	switch c.Type = e.Type; {
	case e.Op == expr.OpCast && c.Type == tensor.Float16:
		y = e.Args[0]
	case e.Op == expr.OpCast && c.Type.IsQuantized() && e.Args[0].Op == expr.OpRound:
		y = e.Args[0].Args[0]
	}
	if y.Type != tensor.Float32 {
		return c, []*expr.Expr{e}
	}
	if x, hi, ok := y.WithConstant(expr.OpMin); ok && !math.IsNaN(hi) {
		y, c.Hi = x, float32(hi)
	}
	if x, lo, ok := y.WithConstant(expr.OpMax); ok && !math.IsNaN(lo) {
		y, c.Lo = x, float32(lo)
	}
	if c.Type.IsQuantized() {
		least, most := c.Type.Limits()
		c.Lo, c.Hi = min(max(c.Lo, float32(least)), float32(most)), min(max(c.Hi, float32(least)), float32(most))
	}
	var residual *expr.Expr
	switch {
	case y.Op == expr.OpFMA && y.Args[1].Op == expr.OpConst:
		factor, _ := y.Args[1].Constant()
		y, residual, c.Factor = y.Args[2], y.Args[0], float32(factor)
	case y.Op == expr.OpAdd && y.Args[0].Op == expr.OpCast:
		y, residual, c.Factor = y.Args[1], y.Args[0], 1
	case y.Op == expr.OpAdd:
		y, residual, c.Factor = y.Args[0], y.Args[1], 1
	default:
		return c, []*expr.Expr{y}
	}
	if residual.Op == expr.OpCast && (residual.Args[0].Type.IsQuantized() || residual.Args[0].Type == tensor.Float16) {
		residual = residual.Args[0]
	}
	c.Residual, c.ResidualType = 1, residual.Type
	return c, []*expr.Expr{y, residual}
}

// function is an expression of several primitives that a set may have one kernel for.
type function struct {
	name    string
	pattern *expr.Expr
}

var functions = func() []function {
	x, y := expr.Arg(0, tensor.Float32), expr.Arg(1, tensor.Float32)
	return []function{
		{"leaky", expr.LeakyRelu(x, y).Simplify()},
		{"gelu", expr.Gelu(x).Simplify()},
		{"sigmoid", expr.Sigmoid(x).Simplify()},
	}
}()

// match returns what the pattern's operands stand for in e, or nil.
func (f function) match(e *expr.Expr) []*expr.Expr {
	var args [2]*expr.Expr
	var fits func(pattern, e *expr.Expr) bool
	fits = func(pattern, e *expr.Expr) bool {
		if pattern.Op == expr.OpArg && args[pattern.Bits] == nil && e.Type == pattern.Type {
			args[pattern.Bits] = e
		}
		if pattern.Op == expr.OpArg {
			return args[pattern.Bits] == e
		}
		return pattern.Op == e.Op && pattern.Type == e.Type && pattern.Bits == e.Bits && slices.EqualFunc(pattern.Args, e.Args, fits)
	}
	if !fits(f.pattern, e) {
		return nil
	}
	return slices.DeleteFunc(args[:], func(arg *expr.Expr) bool { return arg == nil })
}

// assignSpares gives tiles of the thread's memory to the values, and reuses those of values that are dead.
func (s *selection) assignSpares() {
	f, lastUse := s.formula, map[int]int{}
	for i, in := range f.instructions {
		for _, arg := range in.args {
			lastUse[arg] = i
		}
	}
	free := map[int][]local{} // by the size of an element, so that a result may overwrite its operand
	take := func(v *value) {
		if spares := free[v.size]; len(spares) > 0 {
			v.spare, free[v.size] = spares[len(spares)-1], spares[:len(spares)-1]
		} else {
			v.spare = s.reserve(tileElements * v.size)
		}
	}
	for i := range f.values {
		if f.values[i].operand != nil {
			take(&f.values[i])
		}
	}
	for i, in := range f.instructions {
		for _, arg := range slices.Compact(slices.Sorted(slices.Values(in.args))) {
			if v := f.values[arg]; lastUse[arg] == i && !v.given && v.constant == nil && v.operand == nil {
				free[v.size] = append(free[v.size], v.spare)
			}
		}
		take(&f.values[in.result])
	}
}
