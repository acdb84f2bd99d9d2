package quant

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// role is what a node does with an operand, which decides the types that the operand may have.
type role uint8

const (
	opaque     role = iota // needs it as it is
	measures               // reads only its shape
	weighs                 // is a layer, and this is its data
	multiplies             // multiplies it by another computed tensor
	moves                  // picks some of its elements, whatever their type
	averages               // adds its elements up, whatever their type
	normalizes             // takes any float
	computes               // is a Map
)

func roleOf(node *graph.Node, operand int) role {
	if node == nil || node.Inputs[operand].DType != tensor.Float32 {
		return opaque
	}
	first := func(count int, r role) role {
		if operand < count {
			return r
		}
		return opaque
	}
	switch op := node.Op.(type) {
	case ops.Map:
		return computes
	case ops.Conv, ops.Dense:
		if isLayer(node) {
			return first(1, weighs)
		}
		return first(2, multiplies)
	case ops.MatMul, ops.Attention:
		return first(3, multiplies)
	case ops.Viewer, ops.Gather, ops.RegionPool:
		return first(1, moves)
	case ops.Concat, ops.Pad:
		return moves
	case ops.Scatter:
		if op.Kind == "" {
			return moves
		}
	case ops.Pool:
		if op.Average {
			return averages
		}
		return moves
	case ops.Reduce:
		switch op.Kind {
		case ops.Max, ops.Min:
			return moves
		case ops.Mean, ops.Sum:
			return averages
		}
	case ops.Resample:
		return first(1, averages)
	case ops.Softmax, ops.Normalize:
		return normalizes
	case ops.Dims:
		return measures
	}
	return opaque
}

// operands lists the inputs that have the given role.
func operands(node *graph.Node, r role) []*graph.Value {
	if node == nil {
		return nil
	}
	var values []*graph.Value
	for i, in := range node.Inputs {
		if roleOf(node, i) == r {
			values = append(values, in)
		}
	}
	return values
}

func isWeighted(node *graph.Node) bool {
	if node != nil {
		switch node.Op.(type) {
		case ops.Conv, ops.Dense:
			return true
		}
	}
	return false
}

// isLayer reports whether node is a float32 Conv or Dense with fixed weights.
func isLayer(node *graph.Node) bool {
	return isWeighted(node) && node.Inputs[ops.InData].DType == tensor.Float32 &&
		node.Inputs[ops.InWeights].Const != nil && node.Inputs[ops.InBias].Const != nil
}

// isCodedLayer reports whether node is a layer that was INT8 before the conversion.
func isCodedLayer(node *graph.Node) bool {
	return isWeighted(node) && node.Inputs[ops.InData].DType.IsQuantized()
}

func isMap(node *graph.Node) bool {
	if node == nil {
		return false
	}
	_, ok := node.Op.(ops.Map)
	return ok
}

// network is what is known of a graph's structure before any precision is chosen.
type network struct {
	*graph.Graph
	uses   map[*graph.Value][]*graph.Node
	layers []*graph.Node
	// host is the operand of a Map that never reaches memory, since the Map is the epilogue of its kernel.
	host map[*graph.Node]*graph.Value
	// depth counts the products on the longest path to a value. Before the first one lie images and coordinates.
	depth map[*graph.Value]int
	// feeds holds the values that reach a product. The others are results, and are not narrowed.
	feeds map[*graph.Value]bool
	// decisive holds the values that indices and decisions are computed from. They are not narrowed either.
	decisive map[*graph.Value]bool
	channels map[*graph.Value]channels
	names    map[*graph.Value][]string // by which tables and engines know the values
}

func analyze(g *graph.Graph) *network {
	n := &network{
		Graph: g, uses: g.Uses(), host: map[*graph.Node]*graph.Value{}, depth: map[*graph.Value]int{},
		feeds: map[*graph.Value]bool{}, decisive: map[*graph.Value]bool{}, channels: findChannels(g),
	}
	n.names = uniqueNames(n.values())
	for _, node := range g.Nodes {
		n.followForward(node)
	}
	for _, node := range slices.Backward(g.Nodes) {
		n.followBackward(node)
	}
	return n
}

func (n *network) followForward(node *graph.Node) {
	depth := 0
	for i, in := range node.Inputs {
		switch roleOf(node, i) {
		case measures:
		case weighs, multiplies:
			depth = max(depth, n.depth[in]+1)
		default:
			depth = max(depth, n.depth[in])
		}
		if n.canHost(in, node) && (n.host[node] == nil || n.depth[in] > n.depth[n.host[node]]) {
			n.host[node] = in
		}
	}
	for _, out := range node.Outputs {
		n.depth[out] = depth
	}
	if isLayer(node) {
		n.layers = append(n.layers, node)
	}
}

func (n *network) canHost(v *graph.Value, user *graph.Node) bool {
	if !isMap(user) || v.Node == nil || len(v.Node.Inputs) == 0 || stretched(v, user.Outputs[0]) {
		return false
	}
	kernel := slices.Contains([]role{weighs, multiplies, averages, normalizes}, roleOf(v.Node, 0))
	return kernel && !slices.ContainsFunc(n.uses[v], func(other *graph.Node) bool { return other != user })
}

func (n *network) followBackward(node *graph.Node) {
	out := node.Outputs[0]
	for i, in := range node.Inputs {
		switch roleOf(node, i) {
		case measures:
		case weighs, multiplies:
			n.feeds[in] = true
		case opaque:
			n.decisive[in] = n.decisive[in] || i > 0
			n.feeds[in] = n.feeds[in] || i == 0 && n.feeds[out]
		default:
			n.feeds[in] = n.feeds[in] || n.feeds[out]
			decides := n.decisive[out] || !out.DType.IsFloat()
			n.decisive[in] = n.decisive[in] || decides && n.layerOf(out) == nil
		}
	}
}

// hosted reports whether v is the result of a kernel that has an epilogue.
func (n *network) hosted(v *graph.Value) bool {
	return len(n.uses[v]) > 0 && n.host[n.uses[v][0]] == v
}

// result is what the kernel of a node stores.
func (n *network) result(node *graph.Node) *graph.Value {
	out := node.Outputs[0]
	if n.hosted(out) {
		return n.uses[out][0].Outputs[0]
	}
	return out
}

// layerOf returns the layer whose kernel stores v, if there is one.
func (n *network) layerOf(v *graph.Value) *graph.Node {
	if host := n.host[v.Node]; host != nil {
		v = host
	}
	if isLayer(v.Node) {
		return v.Node
	}
	return nil
}

// chain returns the epilogue of the layer that stores v, and its residual, if that is an expr.Chain.
func (n *network) chain(v *graph.Value) (c expr.Chain, residual *graph.Value, ok bool) {
	switch {
	case n.layerOf(v) == nil || v.DType != tensor.Float32:
		return c, nil, false
	case isLayer(v.Node):
		c, ok = (*expr.Expr)(nil).Chain()
		return c, nil, ok
	}
	args := make([]*expr.Expr, len(v.Node.Inputs))
	for i, in := range v.Node.Inputs {
		switch {
		case in == n.host[v.Node]:
			args[i] = expr.Arg(0, in.DType)
		case residual != nil || in.DType != tensor.Float32:
			return c, nil, false
		default:
			args[i], residual = expr.Arg(1, in.DType), in
		}
	}
	c, ok = v.Node.Op.(ops.Map).Expr.Bind(args...).Chain()
	return c, residual, ok && (c.Residual != 0) == (residual != nil)
}

// bound is a value that v never exceeds, if it is also never negative, as after ReLU6. Otherwise it is infinite.
func (n *network) bound(v *graph.Value) float32 {
	if chain, _, ok := n.chain(v); ok && chain.Lo == 0 {
		return chain.Hi
	}
	return float32(math.Inf(1))
}

// stretched reports whether a Map that makes out is known to repeat the elements of its operand v.
func stretched(v, out *graph.Value) bool {
	return !slices.EqualFunc(v.Shape, out.Shape, func(have, want int) bool { return have != 1 || want == 1 })
}

func isZero(t *tensor.Tensor) bool {
	return !slices.ContainsFunc(t.Bytes(), func(b byte) bool { return b != 0 })
}

// values lists the graph's inputs and the computed values, in order.
func (n *network) values() []*graph.Value {
	var values []*graph.Value
	for _, in := range n.Inputs {
		values = append(values, in.Value)
	}
	for _, node := range n.Nodes {
		values = append(values, node.Outputs...)
	}
	return values
}
