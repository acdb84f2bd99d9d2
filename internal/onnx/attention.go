package onnx

import (
	"github.com/octane/octane/internal/compose"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// splitHeads turns batch x length x (heads * width) into batch x heads x length x width.
func splitHeads(x value, heads int) value { return x.Split(2, heads, x.Dim(2).Div(heads)).Move(2, 1) }

func mergeHeads(x value) value { return x.Move(1, 2).Merge(2, 4) }

// shareHeads repeats each head, which is the second axis, until there are as many as another tensor has.
func shareHeads(x value, heads value) value {
	times := heads.Div(x.Dim(1))
	if times.Const != nil && times.Const.Int(0) == 1 {
		return x
	}
	stretched := []compose.Operand{times}
	for range x.Rank() - 2 {
		stretched = append(stretched, 1)
	}
	return x.Unsqueeze(2).Expand(stretched...).Merge(1, 3)
}

// scores is the scaled product of queries and keys.
func (n *node) scores(q, k value) value {
	n.noteHalf()
	n.ignore("softmax_precision") // it is never below float32
	scale := q.Dim(3).Cast(q.DType).Map(sqrt).Map(reciprocal)
	if n.attributes["scale"] != nil {
		scale = n.Scalar(q.DType, n.float("scale", 0))
	}
	return q.MatMul(shareHeads(k, q.Dim(1)).T()).Mul(scale)
}

func attention(n *node) []value {
	rank := n.ranked(0, 3, 4).Rank()
	q, k, v := n.in(0), n.ranked(1, rank, rank), n.ranked(2, rank, rank)
	if rank == 3 {
		heads := n.count("kv_num_heads", 0)
		q, k, v = splitHeads(q, n.count("q_num_heads", 0)), splitHeads(k, heads), splitHeads(v, heads)
	}
	n.ignore("q_num_heads", "kv_num_heads")
	if n.has(4) {
		k, v = n.Concat(2, n.ranked(4, 4, 4), k), n.Concat(2, n.ranked(5, 4, 4), v)
	}
	raw := n.scores(q, k)
	capped := raw
	if limit := n.float("softcap", 0); limit > 0 {
		capped = raw.Div(limit).Map(tanh).Mul(limit)
	}
	biased, bias := capped, n.attentionBias(q, k)
	if bias.Given() {
		biased = capped.Add(bias)
	}
	weights := softmax(n, biased, 3)
	y := weights.MatMul(shareHeads(v, q.Dim(1)).Cast(weights.DType))
	if bias.Given() { // a query that may see nothing gives zeros
		blind := bias.Reduce(ops.Max, bias.Rank()-1).Equal(negativeInfinity)
		if blind.Const == nil || !isZero(blind) {
			weights, y = blind.Select(0, weights), blind.Select(0, y)
		}
	}
	if rank == 3 {
		y = mergeHeads(y)
	}
	stages := []value{raw, capped, biased, weights}
	return []value{y, k, v, stages[n.axis(n.int("qk_matmul_output_mode", 0), len(stages))]}
}

// attentionBias joins the mask, causality, the window and the padding. It is not Given if there are none of them.
func (n *node) attentionBias(q, k value) (bias value) {
	forbid := func(allowed value) {
		if !bias.Given() {
			bias = n.Scalar(q.DType, 0)
		}
		bias = allowed.Select(bias, negativeInfinity)
	}
	if n.has(3) {
		if mask := n.ranked(3, 1, 4); mask.DType == tensor.Bool {
			forbid(mask)
		} else {
			bias = mask.Cast(q.DType)
		}
		last := bias.Rank() - 1
		if missing := k.Dim(2).Sub(bias.Dim(last)); !isZero(missing) {
			bias = bias.PadAxis(last, negativeInfinity, 0, missing)
		}
	}
	keys, queries := n.Iota(k.Dim(2)), q.Positions(2)
	switch {
	case n.has(4):
		queries = queries.Add(n.in(4).Dim(2))
	case n.has(6):
		lengths := n.ranked(6, 1, 1).Along(0, 4)
		queries = queries.Add(lengths).Sub(q.Dim(2))
		forbid(keys.Less(lengths))
	}
	if n.flag("is_causal") {
		forbid(keys.AtMost(queries))
	}
	if reach := n.int("left_window_size", -1); reach >= 0 {
		forbid(queries.Sub(keys).AtMost(reach))
	}
	if reach := n.int("right_window_size", -1); reach >= 0 {
		forbid(keys.Sub(queries).AtMost(reach))
	}
	return bias
}

func flexAttention(n *node) value {
	modify := func(name string, x value) value {
		if n.attributes[name] == nil {
			return x
		}
		return n.required(elementOr(n.nested(name).apply(x), 0, value{}), "the output of "+name)
	}
	q := n.ranked(0, 4, 4)
	weights := modify("prob_mod", softmax(n, modify("score_mod", n.scores(q, n.ranked(1, 4, 4))), 3))
	return weights.MatMul(shareHeads(n.ranked(2, 4, 4), q.Dim(1)))
}

func rotaryEmbedding(n *node) value {
	x, cos, sin := n.ranked(0, 3, 4), n.in(1), n.in(2)
	if x.Rank() == 3 {
		x = splitHeads(x, n.count("num_heads", 0))
	}
	n.ignore("num_heads")
	if n.has(3) {
		cos, sin = cos.Gather(0, n.in(3)), sin.Gather(0, n.in(3))
	}
	cos, sin = cos.Unsqueeze(1), sin.Unsqueeze(1)
	width := x.Dim(3)
	if given := n.int("rotary_embedding_dim", 0); given != 0 {
		width = n.Scalar(tensor.Int64, given)
	}
	re, im, join := x.Slice(3, 0, width.Div(2)), x.Slice(3, width.Div(2), width), 3
	if n.flag("interleaved") {
		re, im, join = x.Stride(3, 0, width, 2), x.Stride(3, 1, width, 2), 4
	}
	turned := n.Stack(join, re.Mul(cos).Sub(im.Mul(sin)), re.Mul(sin).Add(im.Mul(cos))).Merge(3, 5)
	y := n.Concat(3, turned, x.Slice(3, width, compose.End))
	if n.in(0).Rank() == 3 {
		return mergeHeads(y)
	}
	return y
}

func linearAttention(n *node) []value {
	n.ignore("chunk_size")
	rule := n.choice("update_rule", "gated_delta", "linear", "gated", "delta")
	gated, delta := rule == "gated" || rule == "gated_delta", rule == "delta" || rule == "gated_delta"
	keyHeads, queryHeads := n.count("kv_num_heads", 0), n.count("q_num_heads", 0)
	heads := n.int("v_num_heads", 0)
	if heads < 1 {
		heads = keyHeads
	}
	count := func(heads int) value { return n.Scalar(tensor.Int64, heads) }
	q := shareHeads(splitHeads(n.ranked(0, 3, 3), queryHeads), count(max(heads, queryHeads)))
	k, v := shareHeads(splitHeads(n.ranked(1, 3, 3), keyHeads), count(heads)), splitHeads(n.ranked(2, 3, 3), heads)
	decay, rate := k, k // stand-ins that are never read
	if gated {
		decay = splitHeads(n.ranked(4, 3, 3), heads)
	}
	if delta {
		rate = n.ranked(5, 3, 3).Move(2, 1).Unsqueeze(3)
	}
	state := n.optional(3)
	if !state.Given() {
		state = n.Zeros(q.DType, k.Dims(0, 2), k.Dim(3), v.Dim(3))
	}
	sequences := []value{q, k, v, decay, rate}
	for i, x := range sequences {
		sequences[i] = x.Move(2, 0).Unsqueeze(3) // each step is a row for every head
	}
	last, stacked := n.Scan([]value{state}, sequences, func(state, step []value) (next, collected []value) {
		memory, q, k, update := state[0], step[0], step[1], step[2]
		if gated {
			memory = memory.Mul(step[3].Map(exp).T())
		}
		if delta {
			update = update.Sub(k.MatMul(memory)).Mul(step[4])
		}
		memory = memory.Add(k.T().Mul(update))
		if collected = []value{q.MatMul(shareHeads(memory, q.Dim(1))).Merge(1, 4)}; n.wants(2) {
			collected = append(collected, memory)
		}
		return []value{memory}, collected
	})
	scale := q.Dim(3).Cast(q.DType).Map(sqrt).Map(reciprocal)
	if given := n.float("scale", 0); given != 0 {
		scale = n.Scalar(q.DType, given)
	}
	outputs := []value{stacked[0].Move(0, 1).Mul(scale), last[0]}
	if n.wants(2) {
		outputs = append(outputs, stacked[1].Move(0, 1))
	}
	return outputs
}

func causalConvWithState(n *node) []value {
	x, weights, dilation := n.ranked(0, 3, 3), n.ranked(1, 3, 3), n.count("dilation", 1)
	taps := n.fixed(weights, 2)
	history := n.optional(3)
	if !history.Given() {
		history = n.Zeros(x.DType, x.Dims(0, 2), (taps-1)*dilation)
	}
	joined := n.Concat(2, history, x)
	// One more output than is needed lets the window fit when there is no input.
	window := ops.Window{Kernel: []int{taps}, Dilations: []int{dilation}, Pads: []int{0, 1}}
	y := joined.Conv(window, n.fixed(weights, 0), weights, n.optional(2)).Slice(2, 0, -1)
	if n.choice("activation", "none", "silu", "swish") != "none" {
		y = y.Map(func(x *expr.Expr) *expr.Expr { return expr.Swish(x, 1) })
	}
	return []value{y, joined.Slice(2, x.Dim(2), compose.End)}
}

// gated multiplies the activation of the first input by the second.
func gated(activate translator) translator {
	return single(func(n *node) value { return activate(n)[0].Mul(n.in(1)) })
}

// groupedMatMul multiplies by every group's weights and picks the results, which spares a copy of the weights for each row.
func groupedMatMul(n *node) value {
	x, weights, choices := n.ranked(0, 2, 2), n.ranked(1, 3, 3), n.ranked(2, 2, 2)
	if n.flag("transB") {
		weights = weights.T()
	}
	y := x.MatMul(weights).Gather(0, choices, choices.Positions(0))
	if n.has(3) {
		y = y.Add(n.in(3).Gather(0, choices))
	}
	return y
}
