package cpu

import (
	"slices"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

func (b *builder) reduce(op ops.Reduce) *kernel {
	x := b.step.In[0]
	if op.Kind == ops.ArgMax || op.Kind == ops.ArgMin {
		return b.extremePositions(op)
	}
	g, carried := groupsAsRows(x, op.Axes...), ops.Wide(x.DType)
	group := pick(x, g.columns...)
	if x.DType == tensor.Bool {
		carried = tensor.Uint8
	}
	if x.DType.IsQuantized() && (op.Kind == ops.Prod || group.count() > mostSummedCodes) {
		carried = tensor.Float64
	}
	result := expr.Arg(0, carried).Cast(ops.Wide(x.DType))
	if op.Kind == ops.Mean {
		result = result.Div(result.Like(float64(group.count())))
	}
	result = b.epilogueExpr(result)

	const shortRow = 8
	along, ok := map[ops.Reduction]string{ops.Sum: simd.RowSum, ops.Mean: simd.RowSum, ops.Max: simd.RowMax, ops.Min: simd.RowMin}[op.Kind]
	if ok && carried == tensor.Float32 && group.last().stride == x.DType.Size() && group.last().count >= shortRow {
		return b.reduceAlongRows(along, g, result)
	}
	return b.reduceAcrossRows(op, g, carried, result)
}

// perRow stores one result, of the type computed, for each row of g.
func (b *builder) perRow(tactic string, g grid, computed tensor.DType, result *expr.Expr, cycles float64, run func(t *thread, dst, block simd.Strided, rows int)) *kernel {
	height := b.rowsPerBlock(b.step.In[0], g)
	epilogue, tile := b.formula(result, true, b.step.Operands, b.step.Out[0], grid{columns: g.rows}), b.reserve(height*computed.Size())
	return b.wholeRows(tactic, b.step.In[0], g, height, cycles, func(t *thread, block simd.Strided, rows span) {
		results := dense(t.local(tile), 1, computed.Size())
		run(t, results, block, rows.count)
		epilogue.apply(t, results, span{0, 1}, rows)
	})
}

func (b *builder) reduceAlongRows(name string, g grid, result *expr.Expr) *kernel {
	fold, columns := b.set.Named(name), pick(b.step.In[0], g.columns...).count()
	return b.perRow("reduce along rows", g, tensor.Float32, result, 3/float64(b.set.Lanes), func(t *thread, dst, block simd.Strided, rows int) {
		t.unary(fold, dst, block, rows, columns)
	})
}

func (b *builder) extremePositions(op ops.Reduce) *kernel {
	x := b.step.In[0]
	if ops.Wide(x.DType) != tensor.Float32 {
		return nil
	}
	g := grid{otherAxes(x, op.Axes...), slices.Sorted(slices.Values(op.Axes))}
	columns, sign := pick(x, g.columns...).count(), float32(1)
	if op.Kind == ops.ArgMin {
		sign = -1
	}
	return b.perRow(string(op.Kind), g, tensor.Int64, b.epilogueExpr(expr.Arg(0, tensor.Int64)), 3, func(_ *thread, dst, block simd.Strided, rows int) {
		for i := range rows {
			sliceAt[int64](dst.Start, rows)[i] = int64(firstGreatest(sliceAt[float32](block.From(i, 0).Start, columns), sign))
		}
	})
}

// firstGreatest takes NaN for greater than everything.
func firstGreatest(row []float32, sign float32) (best int) {
	top := row[0] * sign
	for i, x := range row {
		if x *= sign; x != x {
			return i
		} else if x > top {
			best, top = i, x
		}
	}
	return best
}

// reduceAcrossRows combines whole rows of the innermost remaining axis. Each
// block of rows is combined on its own first, which keeps long sums accurate.
func (b *builder) reduceAcrossRows(op ops.Reduce, groups grid, carried tensor.DType, result *expr.Expr) *kernel {
	const blockRows = 64
	x, size := b.step.In[0], carried.Size()
	kept := slices.DeleteFunc(groups.rows, func(axis int) bool { return x.Shape[axis] == 1 })
	inner := max(0, len(kept)-1)
	for inner > 0 && len(pick(x, kept[inner-1:]...)) == 1 {
		inner--
	}
	outer, length := kept[:inner], pick(x, groups.columns...).count()
	step, ok := op.Kind.Step()
	if !ok {
		step = expr.OpAdd
	}
	combine, identity := b.set.Primitive(step, carried, carried, carried), repeated(carried, op.Identity(carried), tileColumns)
	data := b.reader(x, grid{slices.Concat(outer, groups.columns), kept[inner:]}, carried, blockRows*tileColumns)
	epilogue := b.formula(result, true, b.step.Operands, b.step.Out[0], grid{outer, kept[inner:]})
	totals, partials := b.reserve(tileColumns*size), b.reserve(tileColumns*size)
	columns := data.columns.count()
	width := min(columns, tileColumns, plan.RoundUp(plan.CeilDiv(columns*epilogue.out.rows.count(), b.threads), 64))
	across := plan.CeilDiv(columns, width)

	return b.spans("reduce across rows", epilogue.out.rows.count()*across, float64(length)*(4+2*float64(width)/float64(b.set.Lanes)), func(t *thread, lines span) {
		total, partial := dense(t.local(totals), 0, size), dense(t.local(partials), 0, size)
		for line := lines.first; line < lines.first+lines.count; line++ {
			row, own := line/across, piece(line%across, width, columns)
			into := total
			for rows := range (span{row * length, length}).pieces(blockRows) {
				copy(sliceAt[byte](into.Start, own.count*size), identity)
				if t.binary(combine, into, into, data.block(t, rows, own), rows.count, own.count); into != total {
					t.binary(combine, total, total, partial, 1, own.count)
				}
				into = partial
			}
			epilogue.apply(t, total, span{row, 1}, own)
		}
	})
}
