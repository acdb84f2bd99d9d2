package cpu

import (
	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// A formula works on tiles small enough that its intermediate values stay in the first-level cache.
const (
	tileColumns  = 256
	tileElements = 2048
)

// formula evaluates an expression over blocks of a matrix, one instruction after another, and stores the result.
type formula struct {
	values       []value
	instructions []instruction
	result       int // among the values
	out          *matrix
	// untiled is set where there is one instruction, and it needs none of the thread's memory.
	untiled bool
}

// value is an operand, a constant or an instruction's result.
type value struct {
	size     int
	given    bool // the block that the kernel passes to apply
	operand  *matrix
	constant []byte // a row of copies
	spare    local
}

type instruction struct {
	kernel         simd.Kernel
	args           []int
	result         int
	factor, lo, hi float32
}

// epilogue is the formula that stores the step's result, given as blocks of float32.
func (b *builder) epilogue(g grid) *formula {
	return b.formula(b.epilogueExpr(expr.Arg(0, tensor.Float32)), true, b.step.Operands, b.step.Out[0], g)
}

// epilogueExpr is the step's epilogue, applied to result.
func (b *builder) epilogueExpr(result *expr.Expr) *expr.Expr {
	if b.step.Epilogue == nil {
		return result.Cast(b.step.Out[0].DType)
	}
	return b.step.Epilogue.Rewrite(func(node *expr.Expr) *expr.Expr {
		if node.Op == expr.OpArg && node.Bits == 0 {
			return result.Cast(node.Type)
		}
		return node
	})
}

// formula compiles e. If given is set, operand 0 is passed to apply and the views follow it.
func (b *builder) formula(e *expr.Expr, given bool, operands []plan.View, out plan.View, g grid) *formula {
	f := &formula{out: b.matrix(out, g)}
	s := selection{builder: b, formula: f, given: given, operands: operands, grid: g, numbers: map[*expr.Expr]int{}}
	f.result = s.value(s.prepare(e))
	s.assignSpares()
	f.untiled = len(f.instructions) == 1 && f.out.isPlain()
	for _, v := range f.values {
		f.untiled = f.untiled && v.constant == nil && (v.operand == nil || v.operand.isPlain())
	}
	return f
}

// apply computes and stores a block. given has adjacent columns.
func (f *formula) apply(t *thread, given simd.Strided, rows, columns span) {
	if len(t.values) < len(f.values) {
		t.values = make([]simd.Strided, len(f.values)+cacheLine)
	}
	if f.untiled {
		f.applyTile(t, given, rows, columns)
		return
	}
	width := min(columns.count, tileColumns)
	height := tileElements / width
	for i := 0; i < rows.count; i += height {
		for j := 0; j < columns.count; j += width {
			f.applyTile(t, given.From(i, j), span{rows.first + i, min(height, rows.count-i)}, span{columns.first + j, min(width, columns.count-j)})
		}
	}
}

func (f *formula) applyTile(t *thread, given simd.Strided, rows, columns span) {
	blocks := t.values
	for i := range f.values {
		switch v := &f.values[i]; {
		case v.given:
			blocks[i] = given
		case v.operand != nil:
			blocks[i] = v.operand.read(t, rows, columns, v.spare)
		case v.constant != nil:
			blocks[i] = dense(start(v.constant), 0, v.size)
		default:
			blocks[i] = dense(t.local(v.spare), columns.count, v.size)
		}
	}
	out, direct := f.out.inPlace(t, rows, columns)
	if direct = direct && len(f.instructions) > 0; direct {
		blocks[f.result] = out
	}
	b := &t.block
	b.Rows, b.Columns = rows.count, columns.count
	for i := range f.instructions {
		in := &f.instructions[i]
		b.Dst, b.DstStride = blocks[in.result].Start, blocks[in.result].Row
		b.A, b.AStride = blocks[in.args[0]].Start, blocks[in.args[0]].Row
		if len(in.args) > 1 {
			b.B, b.BStride = blocks[in.args[1]].Start, blocks[in.args[1]].Row
		}
		if len(in.args) > 2 {
			b.C, b.CStride = blocks[in.args[2]].Start, blocks[in.args[2]].Row
		}
		b.Factor, b.Lo, b.Hi = in.factor, in.lo, in.hi
		in.kernel(b)
	}
	if !direct {
		f.out.transfer(t, rows, columns, blocks[f.result], true)
	}
}

// cost estimates the cycles that an element takes.
func (f *formula) cost(lanes int) float64 {
	cycles := 1.5 * float64(1+len(f.instructions)) / float64(lanes)
	if !f.out.isPlain() {
		cycles += 0.25
	}
	return cycles
}
