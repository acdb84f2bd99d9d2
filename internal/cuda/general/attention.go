package general

import (
	"math"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// maxHeadWidth is the widest head whose queries and sums fit in registers.
const maxHeadWidth = 160

// byHead turns B x L x Heads*D into B x Heads x L x D.
func byHead(views []plan.View, heads int) []plan.View {
	return relayout(views, func(l tensor.Layout) tensor.Layout {
		split, _ := l.Reshape(tensor.Shape{l.Shape[0], l.Shape[1], heads, l.Shape[2] / heads}) // splitting an axis always works
		return split.Permute([]int{0, 2, 1, 3})
	})
}

func attentionTactics(step *plan.Step, op ops.Attention, target kernel.Target) []kernel.Tactic {
	split := &plan.Step{In: byHead(step.In[:ops.InMask], op.Heads), Out: byHead(step.Out, op.Heads), Epilogue: step.Epilogue, Operands: byHead(step.Operands, op.Heads)}
	scores := op.Scores(step.In[ops.InQueries].Shape, step.In[ops.InKeys].Shape)
	split.In = append(split.In, relayout(step.In[ops.InMask:], func(l tensor.Layout) tensor.Layout { return l.Broadcast(scores) })...)
	if h, j, ok := newHeads(split, op.Scale, target); ok {
		if tactics := append(h.warpTactics(j, step.Traffic(), target), h.warpgroupTactics(j, step.Traffic(), target)...); tactics != nil {
			return tactics
		}
	}
	return attentionInParts(split, op.Scale, scores, target)
}

// attentionInParts serves every type and layout, but passes the scores through memory.
func attentionInParts(step *plan.Step, scale float32, shape tensor.Shape, target kernel.Target) []kernel.Tactic {
	keys := step.In[ops.InKeys]
	wide := ops.Wide(keys.DType)
	scores, weights := []plan.View{plan.NewScratch(wide, shape)}, []plan.View{plan.NewScratch(wide, shape)}
	product := expr.Arg(0, wide)
	score := &plan.Step{
		Op: ops.MatMul{}, In: []plan.View{step.In[ops.InQueries], keys.With(swapLast(keys.Layout))}, Out: scores,
		Epilogue: product.Mul(product.Like(float64(scale))), Operands: step.In[ops.InMask:],
	}
	if len(score.Operands) > 0 {
		score.Epilogue = product.FMA(product.Like(float64(scale)), expr.Arg(1, score.Operands[0].DType).Cast(wide))
	}
	softmax := &plan.Step{Op: maskedSoftmax{ops.Softmax{Axis: len(shape) - 1}}, In: scores, Out: weights}
	blend := &plan.Step{Op: ops.MatMul{}, In: append(weights, step.In[ops.InValues]), Out: step.Out, Epilogue: step.Epilogue, Operands: step.Operands}
	return chain("attention", target, Tactics(score, target), Tactics(softmax, target), Tactics(blend, target))
}

// heads is what the fused kernels' configurations share. They keep the scores in registers: each warp has some
// queries of one head, and passes over the keys a tile at a time, rescaling its sums whenever a greater score turns up.
type heads struct {
	arch           ptx.Arch
	inputs         []access
	depth, width   int // of a head's keys and of its values, rounded up to whole fragments
	warpRows, keys int // the queries of a warp, and the keys of a tile
	ending
}

// newHeads takes a step whose views are by head.
func newHeads(step *plan.Step, scale float32, target kernel.Target) (h heads, j job, ok bool) {
	keys := step.In[ops.InKeys].Shape
	h = heads{arch: target.Arch, depth: plan.RoundUp(keys[3], fragment), width: plan.RoundUp(step.Out[0].Shape[3], fragment)}
	ok = target.Arch >= ptx.Turing && max(h.depth, h.width) <= maxHeadWidth && scale > 0
	for i, v := range step.In {
		fits := v.Strides[3] == 1 || keys[2] == 1
		if i == ops.InMask {
			v = vectorize([]plan.View{v}, 3, 1)[0]
		} else {
			v, fits = inPieces(v)
		}
		j.inputs, ok = append(j.inputs, v), ok && fits
	}
	if ok {
		f, constants := epilogueOf(step)
		j.results, j.constants, j.numbers = vectorize(resultsOf(step), 3, halvesPerPiece), constants, []int{int(math.Float32bits(scale))}
		h.inputs, h.ending = each(j.inputs, accessOf), newEnding(f, &j)
	}
	return h, j, ok
}

func (h heads) masked() bool { return len(h.inputs) > ops.InMask }

// registers is roughly the number that a thread needs.
func (h heads) registers() int {
	const others = 28
	count := h.warpRows*(h.keys+h.width)/ptx.WarpSize + others
	switch {
	case h.masked() && h.inputs[ops.InMask].moves(2):
		return count + h.warpRows*h.keys/ptx.WarpSize
	case h.masked():
		return count + h.keys/4
	}
	return count
}

func queryCount(j *job) int { return j.inputs[ops.InQueries].Shape[2] }
func keyCount(j *job) int   { return j.inputs[ops.InKeys].Shape[2] }

// attender is a warp's part of a fused kernel, apart from the products.
type attender struct {
	generator
	heads
	mask                              port
	end                               *epilogue
	scale, queryCount, keyCount, span ptx.Value // span is the number of vectors in a head's result

	head               []ptx.Value // the batch and the head
	top                ptx.Value   // the warp's first query
	blended            sums
	greatest, weighing []ptx.Value // for each of the thread's rows: the greatest score so far, and its part of the sum of weights
}

func (h heads) newAttender(name string, threads int) *attender {
	a := &attender{generator: newGenerator(name, h.arch, threads), heads: h}
	a.end, a.scale = a.epilogue(h.ending), a.number(0).As(ptx.F32)
	a.queryCount, a.keyCount, a.span = a.Int(queryCount), a.Int(keyCount), a.Int(func(j *job) int { return j.shape()[3] })
	if h.masked() {
		a.mask = a.input(h.inputs[ops.InMask], ops.InMask)
	}
	return a
}

func (a *attender) start(batch, head, top ptx.Value) {
	a.head, a.top, a.blended = []ptx.Value{batch, head}, top, newSums(a.Builder, a.warpRows, a.width)
	for range a.warpRows / 8 {
		a.greatest, a.weighing = append(a.greatest, a.Var(ptx.F32, -math.MaxFloat32)), append(a.weighing, a.Var(ptx.F32, 0))
	}
}

// busy fails in a warp that is beyond the last query.
func (a *attender) busy() ptx.Value { return a.top.Lt(a.queryCount) }

// column is where in the tile, from the lane's first, score i of a row is.
func column(i int) int { return i/2*fragmentWidth + i%2 }

// ownKeys returns the lane's first key of a tile, and a test of whether a score of a row has a key.
func (a *attender) ownKeys(first ptx.Value) (ptx.Value, func(i int) ptx.Value) {
	own := a.Lane().And(3).MulAdd(2, first)
	left := a.keyCount.As(ptx.S32).Sub(own)
	return own, func(i int) ptx.Value { return left.Gt(column(i)) }
}

// fetchMasks starts loading what is added to the scores of a tile, by row.
func (a *attender) fetchMasks(first ptx.Value) (masks [][]vector) {
	if !a.masked() {
		return nil
	}
	own, exists := a.ownKeys(first)
	for row := range a.greatest {
		if row > 0 && !a.mask.moves(2) {
			masks = append(masks, masks[0])
			continue
		}
		query := a.top.Add(a.Lane().Shr(2)).Add(8 * row).Min(a.queryCount.Sub(1))
		at := a.mask.at(append(a.head, query, own)...)
		masks = append(masks, each(sequence(0, a.keys/4), func(i int) vector { return a.mask.fetch(at.At(column(i)*a.mask.dtype.Size()), exists(i)) }))
	}
	return masks
}

// weigh turns a tile's products into exponentials, relative to the greatest score so far.
func (a *attender) weigh(products sums, masks [][]vector, first ptx.Value) {
	for row, vectors := range masks {
		for i, score := range products.row(row) {
			score.Set(score.MulAdd(a.scale, convert(vectors[i].elements(), a.mask.dtype, tensor.Float32)[0]))
		}
	}
	a.If(first.Add(a.keys).Gt(a.keyCount), func() {
		_, exists := a.ownKeys(first)
		for row := range a.greatest {
			for i, score := range products.row(row) {
				score.Set(exists(i).Select(score, math.Inf(-1)))
			}
		}
	})
	for row := range a.greatest {
		a.weighRow(row, products.row(row))
	}
}

func (a *attender) weighRow(row int, scores []ptx.Value) {
	old, factor := a.greatest[row], a.scale.Mul(math.Log2E)
	greatest := acrossRow(inChains(append(scores, old), ptx.Value.Max), ptx.Value.Max)
	shift := greatest.Mul(factor).Neg()
	exp := func(x ptx.Value) ptx.Value {
		if a.masked() { // a mask near the least float would overflow in the shorter form, which also applies the scale
			return x.Sub(greatest).Mul(math.Log2E).Approx(ptx.Exp2)
		}
		return x.MulAdd(factor, shift).Approx(ptx.Exp2)
	}
	decay := exp(old)
	for _, sum := range a.blended.row(row) {
		sum.Set(sum.Mul(decay))
	}
	for _, score := range scores {
		score.Set(exp(score))
	}
	a.weighing[row].Set(a.weighing[row].MulAdd(decay, inChains(scores, ptx.Value.Add)))
	old.Set(greatest)
}

// inChains combines values in two chains, so that no instruction waits for the one before it.
func inChains(values []ptx.Value, combine func(ptx.Value, any) ptx.Value) ptx.Value {
	chains := [2]ptx.Value(values)
	for i, v := range values[2:] {
		chains[i%2] = combine(chains[i%2], v)
	}
	return combine(chains[0], chains[1])
}

// acrossRow combines the values of the four lanes that share a row.
func acrossRow(v ptx.Value, combine func(ptx.Value, any) ptx.Value) ptx.Value {
	v = combine(v, v.ShuffleXor(1))
	return combine(v, v.ShuffleXor(2))
}

// asSquare rounds the weights of 16 keys to float16. Two fragments of sums are a square of a left factor as they stand.
func asSquare(fragments [][]ptx.Value, key int) (square []ptx.Value) {
	for _, f := range fragments[key/fragmentWidth:][:2] {
		square = append(square, ptx.PackHalves(f[0], f[1]), ptx.PackHalves(f[2], f[3]))
	}
	return square
}

func (a *attender) finish(staging ptx.Address) {
	for row, part := range a.weighing {
		factor := normalizer(acrossRow(part, ptx.Value.Add))
		for _, sum := range a.blended.row(row) {
			sum.Set(sum.Mul(factor))
		}
	}
	a.blended.store(a.generator, staging, a.end, window{batch: a.head, firstRow: a.top, firstColumn: a.Var(ptx.U32, 0), rows: a.queryCount, columns: a.span})
}
