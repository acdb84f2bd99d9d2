package quant

import (
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
)

// A family is the coded values whose scales depend on each other. The scale of a member's channel
// is the gain of its region times the share of that channel's strand.
//
//   - A region is values with the very same codes, such as the parts of a concatenation and the whole.
//   - A strand is channels that are moved or added to each other. A residual joins strands but
//     not regions, since the epilogue multiplies it by one number.
type family struct {
	members          []*member
	regions, strands int
	uniform          bool // the channels could not be followed, so all have one share
}

type member struct {
	*graph.Value
	channels
	region  int
	strands []int         // one for each channel
	layers  []*graph.Node // the INT8 layers that read it
	// anchored is set where a code of zero has to stand for zero.
	anchored bool
}

// sets is a union-find structure.
type sets[T comparable] map[T]T

func (s sets[T]) find(x T) T {
	parent, ok := s[x]
	if !ok {
		return x
	}
	s[x] = s.find(parent)
	return s[x]
}

func (s sets[T]) join(a, b T) {
	if a, b = s.find(a), s.find(b); a != b {
		s[a] = b
	}
}

// number gives each distinct key the next free number.
func number[T comparable](numbers map[T]int, key T) int {
	if _, ok := numbers[key]; !ok {
		numbers[key] = len(numbers)
	}
	return numbers[key]
}

type channelOf struct {
	value   *graph.Value
	channel int
}

// kinship gathers the ties between coded values.
type kinship struct {
	*storage
	families, regions sets[*graph.Value]
	strands           sets[channelOf]
	uniform           map[*graph.Value]bool
}

func (s *storage) families() []*family {
	k := kinship{s, sets[*graph.Value]{}, sets[*graph.Value]{}, sets[channelOf]{}, map[*graph.Value]bool{}}
	for _, node := range s.Nodes {
		k.tie(node)
	}
	var groups [][]*graph.Value
	numbers := map[*graph.Value]int{}
	for _, v := range s.values() {
		if s.coded(v) {
			i := number(numbers, k.families.find(v))
			if i == len(groups) {
				groups = append(groups, nil)
			}
			groups[i] = append(groups[i], v)
		}
	}
	families := make([]*family, len(groups))
	for i, values := range groups {
		families[i] = k.family(values)
	}
	return families
}

func (k *kinship) tie(node *graph.Node) {
	out := node.Outputs[0]
	for i, in := range node.Inputs {
		switch role := roleOf(node, i); {
		case !k.coded(in):
		case role == moves && k.form(out) == codes:
			k.regions.join(in, out)
			k.tieChannels(node, i)
		case role == weighs && dataChannels(node) != k.channels[in]:
			k.uniform[in] = true
		case role == averages:
			l, ok := trace(node, i, k.channels[out])
			k.uniform[in] = k.uniform[in] || !ok || l.channels != k.channels[in]
		}
	}
	if _, residual, ok := k.chain(out); ok && residual != nil && k.form(out) == codes && k.form(residual) == codes {
		k.tieChannels(node, slices.Index(node.Inputs, residual))
	}
}

func (k *kinship) tieChannels(node *graph.Node, operand int) {
	in, out := node.Inputs[operand], node.Outputs[0]
	k.families.join(in, out)
	l, ok := trace(node, operand, k.channels[out])
	if !ok || l.channels != k.channels[in] {
		k.uniform[in] = true
		return
	}
	for c := range k.channels[out].count {
		if source := l.source(c); source >= 0 && source < l.count {
			k.strands.join(channelOf{out, c}, channelOf{in, source})
		}
	}
}

func (k *kinship) family(values []*graph.Value) *family {
	f, regions, strands := &family{}, map[*graph.Value]int{}, map[channelOf]int{}
	for _, v := range values {
		m := &member{Value: v, channels: k.channels[v], region: number(regions, k.regions.find(v))}
		f.uniform = f.uniform || k.uniform[v] || m.count == 0 || m.extra > 0 && !k.onlyPassesOn(v)
		for c := range max(m.count, 1) {
			m.strands = append(m.strands, number(strands, k.strands.find(channelOf{v, c})))
		}
		m.anchored = v.Node != nil && k.form(v) == codes && slices.ContainsFunc(operands(v.Node, moves), isConstant)
		if _, ok := graph.ProducedBy[ops.RegionPool](v); ok { // its empty bins are zero
			m.anchored = true
		}
		for _, user := range k.uses[v] {
			switch {
			case isLayer(user) && k.works[user].form == codes:
				m.layers, m.anchored = append(m.layers, user), m.anchored || pads(user) && !canFill(user)
			case user == nil || k.form(v) != codes:
			case len(operands(user, averages)) > 0:
				m.anchored = true
			}
		}
		f.members = append(f.members, m)
	}
	f.regions, f.strands = len(regions), len(strands)
	return f
}

// onlyPassesOn reports whether no kernel makes or reads v.
func (k *kinship) onlyPassesOn(v *graph.Value) bool {
	hasKernel := func(node *graph.Node) bool { return len(operands(node, moves)) != 1 && roleOf(node, 0) != measures }
	return k.form(v) == codes && !hasKernel(v.Node) && !slices.ContainsFunc(k.uses[v], hasKernel)
}

func isConstant(v *graph.Value) bool { return v.Const != nil }

// canFill reports whether a layer can pad its data with the data's zero point.
func canFill(layer *graph.Node) bool {
	conv, ok := layer.Op.(ops.Conv)
	return ok && conv.CanFill(layer.Inputs[ops.InWeights].Shape)
}

func pads(layer *graph.Node) bool {
	conv, ok := layer.Op.(ops.Conv)
	return ok && (conv.Ceil || slices.ContainsFunc(conv.Pads, func(pad int) bool { return pad > 0 }) ||
		conv.Padding != ops.PadExplicit && slices.Max(conv.Kernel) > 1)
}
