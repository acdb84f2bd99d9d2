package cpu

import (
	"math"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// attention takes a head at a time, and its queries in chunks whose scores never leave the cache.
type attention struct {
	heads, length, sources int // the last two count queries and keys
	depth, width           int // of a head's keys and of its values

	queries, mask *reader
	keys, values  *factor
	scale         []byte
	add, softmax  simd.Kernel
	scores, sums  local
	epilogue      *formula
}

func (b *builder) attention(op ops.Attention) *kernel {
	q, k, v := b.step.In[ops.InQueries], b.step.In[ops.InKeys], b.step.In[ops.InValues]
	if ops.Wide(q.DType) != tensor.Float32 {
		return nil
	}
	a := &attention{
		heads: op.Heads, length: q.Shape[1], sources: k.Shape[1], depth: q.Shape[2] / op.Heads, width: v.Shape[2] / op.Heads,
		scale: repeated(tensor.Float32, tensor.Float32.FromFloat(float64(op.Scale)), tileColumns),
		add:   b.set.Primitive(expr.OpAdd, tensor.Float32, tensor.Float32, tensor.Float32), softmax: b.set.Named(simd.Softmax),
	}
	tokens := grid{[]int{0, 1}, []int{2}}
	a.queries, a.epilogue = b.reader(q, tokens, tensor.Float32, chunkRows*a.depth), b.epilogue(tokens)
	a.keys, a.values = b.factor(k, grid{tokens.columns, tokens.rows}, a.depth, a.sources), b.factor(v, tokens, a.sources, a.width)
	a.scores, a.sums = b.reserve(chunkRows*a.keys.pitch*wordBytes), b.reserve(chunkRows*a.values.pitch*wordBytes)
	if len(b.step.In) > ops.InMask {
		mask := b.step.In[ops.InMask]
		a.mask = b.reader(mask.With(mask.Broadcast(op.Scores(q.Shape, k.Shape))), grid{[]int{0, 1, 2}, []int{3}}, tensor.Float32, chunkRows*a.sources)
	}
	heads := q.Shape[0] * op.Heads
	share := b.rowsPerTask(heads, a.length, float64(a.sources*(a.depth+a.width+20))/float64(2*b.set.Lanes))
	parts := plan.CeilDiv(a.length, share)
	return &kernel{tactic: "attention", tasks: heads * parts, run: func(t *thread, task int) {
		a.run(t, task/parts/a.heads, task/parts%a.heads, piece(task%parts, share, a.length))
	}}
}

func (a *attention) run(t *thread, batch, head int, queries span) {
	features, results := span{head * a.depth, a.depth}, span{head * a.width, a.width}
	a.keys.pack(t, features.first, span{batch * a.sources, a.sources})
	a.values.pack(t, batch*a.sources, results)
	scores, sums := dense(t.local(a.scores), a.keys.pitch, wordBytes), dense(t.local(a.sums), a.values.pitch, wordBytes)
	for chunk := range queries.pieces(chunkRows) {
		rows := chunk.plus(batch * a.length)
		a.keys.multiply(t, scores, a.queries.block(t, rows, features), rows.count, a.sources, start(a.scale))
		if a.mask != nil {
			mask := a.mask.block(t, chunk.plus((batch*a.heads+head)*a.length), span{0, a.sources})
			t.binary(a.add, scores, scores, mask, rows.count, a.sources)
		}
		t.block.Lo, t.block.Hi = -math.MaxFloat32, 1 // so that a row of minus infinity gives zeros
		t.unary(a.softmax, scores, scores, rows.count, a.sources)
		a.values.multiply(t, sums, scores, rows.count, a.width, nil)
		a.epilogue.apply(t, sums, rows, results)
	}
}
