package quant

import (
	"cmp"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// form is the type in which a float32 value of the model is kept. Forms are ordered by width.
type form uint8

const (
	codes form = iota + 1
	half
	full
)

func (p Precision) form() form { return map[Precision]form{INT8: codes, FP16: half, FP32: full}[p] }

func (f form) precision() Precision { return [...]Precision{codes: INT8, half: FP16, full: FP32}[f] }

// limit is the narrowest form allowed, and the reason.
type limit struct {
	form   form
	reason string
}

func (l limit) atLeast(other limit) limit {
	if other.form > l.form {
		return other
	}
	return l
}

// constraints are what a storage is worked out from.
type constraints struct {
	base   form
	own    map[*graph.Node]limit // of each layer, which may be narrower than the base
	floors map[*graph.Value]limit
	pinned map[*graph.Node]bool
	large  map[*graph.Value]bool // could overflow float16
}

func (c *constraints) widen(v *graph.Value, to form, reason string) {
	c.floors[v] = c.floors[v].atLeast(limit{to, reason})
}

// sparing skips float16 for a value that could overflow it.
func (c *constraints) sparing(v *graph.Value, l limit) limit {
	if l.form == half && c.large[v] {
		return limit{full, "its input could overflow FP16"}
	}
	return l
}

// storage says in which form each value is kept and each layer works.
// A reader that needs a narrower form than the one kept gets it from a Map.
type storage struct {
	*network
	between form // of the floats between layers
	kept    map[*graph.Value]form
	works   map[*graph.Node]limit // for layers and other products
	demand  map[*graph.Value]demand
}

// demand is what the readers of a value ask for.
type demand struct {
	needs [full + 1]bool // a reader takes only this form
	suits form           // the widest result among the readers that take any form
}

func (d demand) widest() form {
	for f := full; f >= codes; f-- {
		if d.needs[f] {
			return f
		}
	}
	return 0
}

func (n *network) store(c *constraints) *storage {
	s := &storage{network: n, between: max(c.base, half), kept: map[*graph.Value]form{}, works: map[*graph.Node]limit{}, demand: map[*graph.Value]demand{}}
	limits, fromCodes := s.followLimits(c)
	for _, out := range n.Outputs {
		s.need(out.Value, full)
	}
	for _, node := range slices.Backward(n.Nodes) {
		for _, out := range node.Outputs {
			s.kept[out] = c.sparing(out, limits[out].atLeast(limit{form: s.choose(out, fromCodes[out])})).form
		}
		s.pass(node)
	}
	for _, node := range n.Nodes {
		// It is cheaper to narrow what was picked than all that it was picked from.
		if moved := operands(node, moves); len(moved) == 1 && (moved[0].Const == nil || !isZero(moved[0].Const)) {
			s.kept[node.Outputs[0]] = max(s.form(node.Outputs[0]), s.form(moved[0]))
		}
	}
	return s
}

// unchanged keeps everything in float32.
func (n *network) unchanged() *storage {
	s := &storage{network: n, works: map[*graph.Node]limit{}}
	for _, node := range n.Nodes {
		s.works[node] = limit{form: full}
	}
	return s
}

// form is the one in which v is kept.
func (s *storage) form(v *graph.Value) form { return cmp.Or(s.kept[v], full) }

// coded reports whether the codes of v are kept or read.
func (s *storage) coded(v *graph.Value) bool {
	return v.Const == nil && (s.form(v) == codes || s.demand[v].needs[codes])
}

// followLimits settles the precision of each product. It returns the limits of the
// values, and those values that carry the rounding noise of an INT8 layer anyway.
func (s *storage) followLimits(c *constraints) (limits map[*graph.Value]limit, fromCodes map[*graph.Value]bool) {
	limits, fromCodes = map[*graph.Value]limit{}, map[*graph.Value]bool{}
	for _, in := range s.Inputs {
		limits[in.Value] = c.floors[in.Value]
	}
	for _, node := range s.Nodes {
		out := node.Outputs[0]
		limits[out] = c.floors[out]
		switch {
		case isLayer(node):
			if s.works[node] = c.own[node]; !c.pinned[node] {
				s.works[node] = c.sparing(node.Inputs[ops.InData], s.works[node].atLeast(limits[node.Inputs[ops.InData]]))
			}
			fromCodes[out] = s.works[node].form == codes
		case s.host[node] != nil:
			fromCodes[out] = fromCodes[s.host[node]]
		case len(operands(node, multiplies)) > 0:
			s.works[node] = limit{form: s.between}
			for _, in := range operands(node, multiplies) {
				s.works[node] = c.sparing(in, s.works[node].atLeast(limits[in]).atLeast(constantLimit(in)))
			}
		default:
			sources := slices.Concat(operands(node, moves), operands(node, averages), operands(node, computes))
			sources = slices.DeleteFunc(sources, func(v *graph.Value) bool { return v.Const != nil })
			fromCodes[out] = len(sources) > 0 && !slices.ContainsFunc(sources, func(v *graph.Value) bool { return !fromCodes[v] })
			for _, in := range operands(node, moves) {
				if l := limits[in].atLeast(constantLimit(in)); l.form == full {
					limits[out] = l
				}
				c.large[out] = c.large[out] || c.large[in]
			}
		}
	}
	return limits, fromCodes
}

// constantLimit keeps a constant out of a type that it overflows.
func constantLimit(v *graph.Value) limit {
	if v.Const != nil && v.DType == tensor.Float32 && !(peak(tensor.Data[float32](v.Const)) <= maxHalf) {
		return limit{full, "a constant overflows FP16"}
	}
	return limit{}
}

// choose picks the form of a value whose readers have all made their demands.
func (s *storage) choose(v *graph.Value, fromCodes bool) form {
	d := s.demand[v]
	needed := d.widest()
	switch {
	case v.DType != tensor.Float32, s.hosted(v), needed == full, !s.feeds[v], s.decisive[v] && s.layerOf(v) == nil:
		return full
	case s.depth[v] == 0 && (needed == 0 || d.suits == full):
		return full
	case needed == half:
		return half
	case slices.ContainsFunc(operands(v.Node, moves), func(in *graph.Value) bool { return in.Const != nil && !isZero(in.Const) }):
		return s.between
	case needed == codes && (fromCodes || d.suits <= codes), fromCodes && d.suits == codes:
		return codes
	}
	return s.between
}

func (s *storage) need(v *graph.Value, f form) {
	d := s.demand[v]
	d.needs[f] = true
	s.demand[v] = d
}

// pass hands a node's demands to its operands.
func (s *storage) pass(node *graph.Node) {
	result := s.result(node)
	for i, in := range node.Inputs {
		switch role := roleOf(node, i); role {
		case opaque:
			s.need(in, full)
		case weighs, multiplies:
			s.need(in, s.works[node].form)
		case moves:
			s.need(in, s.form(result))
		case averages, computes, normalizes:
			d, suits := s.demand[in], s.form(result)
			if role == computes && stretched(in, result) { // a gate is small, and its error touches much
				suits = max(suits, half)
			}
			if _, pools := node.Op.(ops.Reduce); pools && suits == half { // a mean damps the noise of codes
				suits = codes
			}
			d.needs[s.between] = d.needs[s.between] || role == normalizes && s.depth[in] > 0
			d.suits = max(d.suits, suits)
			s.demand[in] = d
		case measures:
		}
	}
}
