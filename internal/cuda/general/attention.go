package general

import (
	"fmt"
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
	if tactics := fusedAttention(split, op.Scale, step.Traffic(), target); tactics != nil {
		return tactics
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
	return chain("attention", Tactics(score, target), Tactics(softmax, target), Tactics(blend, target))
}

// attentionConfig keeps the scores in registers. Each warp has some queries of one head, and the block
// passes over the keys a tile at a time, rescaling its sums whenever a greater score turns up.
type attentionConfig struct {
	arch                  ptx.Arch
	inputs                []access
	depth, width          int // of a head's keys and of its values, rounded up to whole fragments
	warps, warpRows, keys int
	ending
}

func fusedAttention(step *plan.Step, scale float32, traffic int, target kernel.Target) (tactics []kernel.Tactic) {
	shape, keys := step.Out[0].Shape, step.In[ops.InKeys].Shape[2]
	c := attentionConfig{arch: target.Arch, depth: plan.RoundUp(step.In[ops.InKeys].Shape[3], fragment), width: plan.RoundUp(shape[3], fragment)}
	f, constants := epilogueOf(step)
	common := job{constants: constants, numbers: []int{int(math.Float32bits(scale))}}
	for _, v := range step.In[:ops.InMask] {
		pieces, ok := inPieces(v)
		if !ok || target.Arch < ptx.Turing || max(c.depth, c.width) > maxHeadWidth || !(scale > 0) {
			return nil
		}
		common.inputs = append(common.inputs, pieces)
	}
	for _, mask := range step.In[ops.InMask:] {
		if mask.Strides[3] != 1 && keys > 1 {
			return nil
		}
		common.inputs = append(common.inputs, vectorize([]plan.View{mask}, 3, 1)...)
	}
	common.results = vectorize(resultsOf(step), 3, halvesPerPiece)
	c.inputs, c.ending = each(common.inputs, accessOf), newEnding(f, &common)
	for _, block := range [][2]int{{2, 16}, {4, 16}, {7, 16}, {8, 16}, {4, 32}, {7, 32}} {
		for _, c.keys = range []int{32, 64, 112, 128} {
			c.warps, c.warpRows = block[0], block[1]
			const maxSums = 128 // registers
			if c.warpRows*(c.keys+c.width)/ptx.WarpSize > maxSums || c.sharedBytes() > target.SharedPerBlock ||
				c.keys > 32 && c.keys >= 2*keys || c.warps > 2 && c.warps*c.warpRows >= 2*shape[2] {
				continue
			}
			j := common
			j.tiles = tensor.Shape{shape[0], shape[1], plan.CeilDiv(shape[2], c.warps*c.warpRows)}
			cost := estimate(target, traffic, j.tiles.Size()*c.warps*ptx.WarpSize, c.instructions(keys))
			name := fmt.Sprintf("attention %dx%d queries, %d keys", c.warps, c.warpRows, c.keys)
			tactics = append(tactics, tactic(name, cost, c, &j, j.tiles.Size(), c.sharedBytes()))
		}
	}
	return tactics
}

func (c attentionConfig) instructions(keys int) int {
	perRow, squares := c.warpRows/fragment, c.keys*(c.depth+c.width)/fragment/fragment
	perTile := 30 + squares*(2+5*perRow) + perRow*(40+3*c.keys+c.width/2) + 6*squares/c.warps
	return 150 + plan.CeilDiv(keys, c.keys)*perTile + perRow*c.width/fragment*c.ending.instructions()
}

func (c attentionConfig) tiles() (queries, keys, values tile) {
	return tile{rows: c.warps * c.warpRows, columns: c.depth}, tile{rows: c.keys, columns: c.depth}, tile{rows: c.keys, columns: c.width}
}

func (c attentionConfig) stageBytes() int {
	_, keys, values := c.tiles()
	return keys.bytes() + values.bytes()
}

func (c attentionConfig) sharedBytes() int {
	queries, _, _ := c.tiles()
	return max(2*c.stageBytes()+queries.bytes(), c.warps*stagingBytes(c.width))
}

// attentionKernel is an attentionConfig being generated.
type attentionKernel struct {
	generator
	attentionConfig
	windows            [ops.InMask]window
	mask               port
	head               []ptx.Value // the batch and the head
	top, scale         ptx.Value   // top is the warp's first query
	blended            sums
	greatest, weighing []ptx.Value // for each of the thread's rows: the greatest score so far, and its part of the sum of weights
}

func (c attentionConfig) generate() generator {
	k := &attentionKernel{generator: newGenerator("attention", c.arch, c.warps*ptx.WarpSize), attentionConfig: c}
	block, warp, end := k.space(0, 3, tilesOf)(k.BlockID()), k.Warp(), k.epilogue(c.ending)
	k.head, k.scale = block[:2:2], k.number(0).As(ptx.F32)
	for i := range k.windows {
		size := func(axis int) ptx.Value { return k.Int(func(j *job) int { return j.inputs[i].Shape[axis] }) }
		k.windows[i] = window{port: k.input(c.inputs[i], i), batch: k.head, firstColumn: k.Var(ptx.U32, 0), rows: size(2), columns: size(3)}
	}
	if c.masked() {
		k.mask = k.input(c.inputs[ops.InMask], ops.InMask)
	}
	queries, keys, values := c.tiles()
	queries.at = k.Shared().At(2 * c.stageBytes())
	first, queryCount := block[2].Mul(queries.rows), k.windows[ops.InQueries].rows
	k.top, k.blended = warp.MulAdd(c.warpRows, first), newSums(k.Builder, c.warpRows, c.width)
	for range c.warpRows / 8 {
		k.greatest, k.weighing = append(k.greatest, k.Var(ptx.F32, -math.MaxFloat32)), append(k.weighing, k.Var(ptx.F32, 0))
	}
	k.AwaitPrevious()

	k.fill(queries, k.windows[ops.InQueries].from(first))
	queries.at = queries.at.Index(warp, c.warpRows*queries.pitch())
	k.pipeline(k.windows[ops.InKeys].rows, c.keys, c.stageBytes(), func(stage ptx.Address, first ptx.Value) {
		k.fill(keys.placed(stage), k.windows[ops.InKeys].from(first))
		k.fill(values.placed(stage.At(keys.bytes())), k.windows[ops.InValues].from(first))
	}, func(stage ptx.Address, first ptx.Value) {
		k.If(k.top.Lt(queryCount), func() {
			scores := k.score(queries, keys.placed(stage), first)
			k.weigh(scores)
			k.blend(scores, values.placed(stage.At(keys.bytes())))
		})
	})

	k.ExitIf(k.top.Ge(queryCount))
	for row, part := range k.weighing {
		factor := normalizer(acrossRow(part, ptx.Value.Add))
		for _, sum := range k.blended.row(row) {
			sum.Set(sum.Mul(factor))
		}
	}
	k.blended.eachVector(k.generator, warp, halvesPerPiece, queryCount.Sub(k.top), k.windows[ops.InValues].columns, func(row, vector ptx.Value, values []ptx.Value) {
		end.begin(append(k.head, k.top.Add(row), vector)).finish(values)
	})
	return k.generator
}

func (c attentionConfig) masked() bool { return len(c.inputs) > ops.InMask }

func (w window) from(row ptx.Value) window {
	w.firstRow = row
	return w
}

// row lists what a thread holds of its row number i, which is the warp's row 8i + lane/4.
func (s sums) row(i int) (values []ptx.Value) {
	for _, f := range s[i/2] {
		values = append(values, f[i%2*2:][:2]...)
	}
	return values
}

// acrossRow combines the values of the four lanes that share a row.
func acrossRow(v ptx.Value, combine func(ptx.Value, any) ptx.Value) ptx.Value {
	v = combine(v, v.ShuffleXor(1))
	return combine(v, v.ShuffleXor(2))
}

// score multiplies the queries by a tile of keys. Without a mask, it leaves the scale to weigh.
func (k *attentionKernel) score(queries, keys tile, first ptx.Value) sums {
	count, own := k.windows[ops.InKeys].rows, k.Lane().And(3).MulAdd(2, first)
	column := func(i int) int { return i/2*fragmentWidth + i%2 }
	exists := func(i int) ptx.Value { return count.As(ptx.S32).Sub(own).Gt(column(i)) }
	masks := make([][]vector, len(k.greatest))
	for row := range masks { // first, so that the products hide the loads
		switch {
		case !k.masked():
		case row > 0 && !k.mask.moves(2):
			masks[row] = masks[0]
		default:
			query := k.top.Add(k.Lane().Shr(2)).Add(8 * row).Min(k.windows[ops.InQueries].rows.Sub(1))
			at := k.mask.at(append(k.head, query, own)...)
			masks[row] = each(sequence(0, k.keys/4), func(i int) vector {
				return k.mask.fetch(at.At(column(i)*k.mask.dtype.Size()), exists(i))
			})
		}
	}
	scores := newSums(k.Builder, k.warpRows, k.keys)
	for depth := 0; depth < k.depth; depth += fragment {
		scores.add(each(sequence(0, len(scores)), func(i int) []ptx.Value { return queries.square(k.Builder, i*fragment, depth, false) }), keys, depth, false)
	}
	for row, vectors := range masks {
		values := scores.row(row)
		for i, v := range vectors {
			values[i].Set(values[i].MulAdd(k.scale, convert(v.elements(), v.dtype, tensor.Float32)[0]))
		}
	}
	k.If(first.Add(k.keys).Gt(count), func() {
		for row := range masks {
			for i, score := range scores.row(row) {
				score.Set(exists(i).Select(score, math.Inf(-1)))
			}
		}
	})
	return scores
}

// weigh turns scores into their exponentials, relative to the greatest so far.
func (k *attentionKernel) weigh(scores sums) {
	factor := k.scale.Mul(math.Log2E)
	for row, old := range k.greatest {
		values, greatest := scores.row(row), old
		for _, score := range values {
			greatest = greatest.Max(score)
		}
		greatest = acrossRow(greatest, ptx.Value.Max)
		shift := greatest.Mul(factor).Neg()
		exp := func(x ptx.Value) ptx.Value {
			if k.masked() { // a mask near the least float would overflow in the shorter form
				return x.Sub(greatest).Mul(math.Log2E).Approx(ptx.Exp2)
			}
			return x.MulAdd(factor, shift).Approx(ptx.Exp2)
		}
		decay := exp(old)
		for _, sum := range k.blended.row(row) {
			sum.Set(sum.Mul(decay))
		}
		total := k.weighing[row].Mul(decay)
		for _, score := range values {
			score.Set(exp(score))
			total = total.Add(score)
		}
		k.weighing[row].Set(total)
		old.Set(greatest)
	}
}

// blend adds the weighted values. Two fragments of sums, rounded to float16, are a square of the left factor as they stand.
func (k *attentionKernel) blend(weights sums, values tile) {
	for key := 0; key < k.keys; key += fragment {
		squares := each(weights, func(fragments [][]ptx.Value) (square []ptx.Value) {
			for _, f := range fragments[key/fragmentWidth:][:2] {
				square = append(square, ptx.PackHalves(f[0], f[1]), ptx.PackHalves(f[2], f[3]))
			}
			return square
		})
		k.blended.add(squares, values, key, true)
	}
}
