package general

import (
	"cmp"
	"math"
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// formula holds an expression for each output, whose fractions, such as scales, have become further operands.
// Layers that differ only in those share a kernel, which is compiled once and stays in the instruction cache.
type formula struct {
	texts           []string
	constants, size int
}

// newFormula takes expressions with the given number of operands.
func newFormula(operands int, expressions ...*expr.Expr) (f formula, constants []float32) {
	lift := func(node *expr.Expr) *expr.Expr {
		value, ok := node.Constant()
		if !ok || node.Type != tensor.Float32 {
			return node
		}
		constants = append(constants, float32(value))
		return expr.Arg(operands+len(constants)-1, tensor.Float32)
	}
	for _, e := range expressions {
		e = kernel.Native(e).Rewrite(func(node *expr.Expr) *expr.Expr {
			if value, ok := node.Constant(); ok && 2*value != math.Trunc(2*value) { // the emitter has short forms for wholes and halves
				return lift(node)
			}
			if f.size++; node.Op == expr.OpDiv { // by a count, which changes with the size
				node.Args[1] = lift(node.Args[1])
			}
			return node
		})
		f.texts = append(f.texts, e.String())
	}
	f.constants = len(constants)
	return f, constants
}

// storedBy is the step's epilogue, or one that stores the result as it is.
func storedBy(step *plan.Step) *expr.Expr {
	return cmp.Or(step.Epilogue, expr.Arg(0, step.Out[0].DType))
}

// epilogueOf takes an expression for each of the step's outputs after the first.
func epilogueOf(step *plan.Step, further ...*expr.Expr) (formula, []float32) {
	return newFormula(1+len(step.Operands), append([]*expr.Expr{storedBy(step)}, further...)...)
}

// resultsOf lists the views of job.results.
func resultsOf(step *plan.Step) []plan.View { return slices.Concat(step.Out, step.Operands) }

// ending is what a kernel's code depends on of its epilogue.
type ending struct {
	formula
	results []access
}

func newEnding(f formula, j *job) ending { return ending{f, each(j.results, accessOf)} }

func (e ending) rank() int  { return e.results[0].rank }
func (e ending) width() int { return e.results[0].width }

// instructions is roughly the number that it takes to finish a vector.
func (e ending) instructions() int {
	count := e.size * e.width()
	for _, a := range e.results {
		count += a.instructions()
	}
	return count
}

// epilogue turns vectors of results into what is stored.
type epilogue struct {
	expressions       []*expr.Expr
	outputs, operands []port
	constants         []ptx.Value
}

func (g generator) epilogue(c ending) *epilogue {
	e := &epilogue{expressions: each(c.texts, func(text string) *expr.Expr {
		parsed := new(expr.Expr)
		if err := parsed.UnmarshalText([]byte(text)); err != nil {
			panic(err)
		}
		return parsed
	})}
	for i, a := range c.results {
		e.operands = append(e.operands, g.port(a, func(j *job) plan.View { return j.results[i] }))
	}
	e.outputs, e.operands = e.operands[:len(c.texts)], e.operands[len(c.texts):]
	for i := range c.constants {
		e.constants = append(e.constants, g.Int(func(j *job) int { return int(math.Float32bits(j.constants[i])) }).As(ptx.F32))
	}
	return e
}

// pending is the end of one vector, with those of its operands that have been loaded.
type pending struct {
	*epilogue
	coordinates []ptx.Value
	loaded      []vector
}

// begin loads the constants, and may therefore be called before the previous kernel has finished.
// If the thread makes several vectors, along the given axes, it loads only those that they have in common.
func (e *epilogue) begin(coordinates []ptx.Value, axes ...int) *pending {
	p := &pending{e, coordinates, make([]vector, len(e.operands))}
	p.fetch(func(operand port) bool { return operand.constant && !slices.ContainsFunc(axes, operand.moves) })
	return p
}

// share is begin for the other operands too.
func (p *pending) share(axes ...int) *pending {
	p.fetch(func(operand port) bool { return !slices.ContainsFunc(axes, operand.moves) })
	return p
}

// at is the end of another vector that has the loaded operands in common with p.
func (p *pending) at(coordinates ...ptx.Value) *pending {
	return &pending{p.epilogue, slices.Clone(coordinates), slices.Clone(p.loaded)}
}

func (p *pending) fetch(wanted func(port) bool) {
	for i, operand := range p.operands {
		if p.loaded[i].registers == nil && wanted(operand) {
			p.loaded[i] = operand.fetch(operand.at(p.coordinates...), ptx.Value{})
		}
	}
}

// finish stores the expression of the results, if the operator has any, and the operands.
func (p *pending) finish(results []ptx.Value) {
	p.share()
	var operands [][]ptx.Value
	if results != nil {
		operands = append(operands, results)
	}
	operands = append(operands, each(p.loaded, vector.elements)...)
	width := p.outputs[0].width
	for _, constant := range p.constants {
		operands = append(operands, slices.Repeat([]ptx.Value{constant}, width))
	}
	if len(operands) == 0 { // a fill: this only tells the number of elements
		operands = append(operands, make([]ptx.Value, width))
	}
	for i, out := range p.outputs {
		out.store(out.at(p.coordinates...), p.expressions[i], operands)
	}
}

// convert changes the type of elements that are as loaded.
func convert(elements []ptx.Value, from, to tensor.DType) []ptx.Value {
	cast := expr.Arg(0, from).Cast(to)
	return each(elements, func(v ptx.Value) ptx.Value { return kernel.Compute(v.Builder(), cast, []ptx.Value{v}) })
}
