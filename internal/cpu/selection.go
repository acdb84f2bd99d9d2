package cpu

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/cpu/simd/fused"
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

// keepsWhole lets Expand rewrite only small constant powers, which become products.
func keepsWhole(e *expr.Expr) bool {
	_, n, constant := e.WithConstant(expr.OpPow)
	return !constant || !slices.Contains([]float64{-1, 0, 0.5, 1, 2, 3, 4}, n)
}

// prepare simplifies e and makes equal nodes one.
func (s *selection) prepare(e *expr.Expr) *expr.Expr {
	var nodes []*expr.Expr
	for _, instr := range e.Expand(keepsWhole).Flatten() {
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

// choose returns the instruction that computes e from the fewest steps before, and its operands.
func (s *selection) choose(e *expr.Expr) (instruction, []*expr.Expr) {
	if in, args := s.chain(e); in.kernel != nil {
		return in, args
	}
	for _, f := range fused.Functions {
		if args := f.Match(e); args != nil && s.set.Named(f.Name) != nil {
			return instruction{kernel: s.set.Named(f.Name)}, args
		}
	}
	types := make([]tensor.DType, len(e.Args))
	for i, arg := range e.Args {
		types[i] = arg.Type
	}
	return instruction{kernel: s.set.Primitive(e.Op, e.Type, types...)}, e.Args
}

// chain returns the instruction for the longest Chain that e ends with, if there is one.
func (s *selection) chain(e *expr.Expr) (instruction, []*expr.Expr) {
	c, y := peelStore(e)
	in := instruction{factor: 1, lo: c.Lo, hi: c.Hi}
	if y.Type != tensor.Float32 {
		return in, nil
	}
	if x, factor, ok := y.WithConstant(expr.OpMul); ok {
		in.kernel, in.factor = s.set.Scale(stored(x).Type, c.Type), float32(factor)
		return in, []*expr.Expr{stored(x)}
	}
	args := []*expr.Expr{y}
	switch {
	case y.Op == expr.OpFMA && y.Args[1].Op == expr.OpConst:
		factor, _ := y.Args[1].Constant()
		args, in.factor = []*expr.Expr{y.Args[2], stored(y.Args[0])}, float32(factor)
	case y.Op == expr.OpAdd && y.Args[0].Op == expr.OpCast:
		args = []*expr.Expr{y.Args[1], stored(y.Args[0])}
	case y.Op == expr.OpAdd:
		args = []*expr.Expr{y.Args[0], stored(y.Args[1])}
	case y == e:
		return in, nil
	}
	if len(args) > 1 {
		c.Residual, c.ResidualType = 1, args[1].Type
	}
	in.kernel = s.set.Chain(c)
	return in, args
}

// stored undoes the widening of codes or float16, which a chain's kernel does itself.
func stored(e *expr.Expr) *expr.Expr {
	if e.Op == expr.OpCast && (e.Args[0].Type.IsQuantized() || e.Args[0].Type == tensor.Float16) {
		return e.Args[0]
	}
	return e
}

// peelStore takes the bounds and the narrowing off the end of e. The bounds of codes include those of their type.
func peelStore(e *expr.Expr) (c expr.Chain, y *expr.Expr) {
	c, _ = y.Chain()
	switch y, c.Type = e, e.Type; {
	case e.Op == expr.OpCast && c.Type == tensor.Float16:
		y = e.Args[0]
	case e.Op == expr.OpCast && c.Type.IsQuantized() && e.Args[0].Op == expr.OpRound:
		y = e.Args[0].Args[0]
	}
	if x, hi, ok := y.WithConstant(expr.OpMin); ok && !math.IsNaN(hi) {
		y, c.Hi = x, float32(hi)
	}
	if x, lo, ok := y.WithConstant(expr.OpMax); ok && !math.IsNaN(lo) {
		y, c.Lo = x, float32(lo)
	}
	c.Lo, c.Hi = storedBounds(c)
	return c, y
}

// storedBounds narrows a chain's bounds to the range of its codes.
func storedBounds(c expr.Chain) (lo, hi float32) {
	if !c.Type.IsQuantized() {
		return c.Lo, c.Hi
	}
	least, most := c.Type.Limits()
	return min(max(c.Lo, float32(least)), float32(most)), min(max(c.Hi, float32(least)), float32(most))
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
