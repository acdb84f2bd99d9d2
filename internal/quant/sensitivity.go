package quant

import (
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
)

// sensitivities estimate the harm that noise of variance one does to the results, for each channel of each value.
// They are followed back through the squares of the weights, as if the channels were independent.
// That is rough across many layers, but scales only depend on how neighbours compare.
type sensitivities struct {
	*conversion
	read    map[*graph.Value][]float64 // through the nodes that compute on a value
	moved   map[*graph.Value][]float64 // through those that pass its elements on
	filters map[*graph.Node][]float64  // of each layer's results
}

func (c *conversion) findSensitivities() *sensitivities {
	s := &sensitivities{c, map[*graph.Value][]float64{}, map[*graph.Value][]float64{}, map[*graph.Node][]float64{}}
	for _, v := range c.values() {
		count := max(c.channels[v].count, 1)
		s.read[v], s.moved[v] = make([]float64, count), make([]float64, count)
	}
	for _, out := range c.Outputs {
		s.loseTrack(out.Value)
	}
	for _, node := range slices.Backward(c.Nodes) {
		harms := s.beforeActivation(node.Outputs[0])
		for i, in := range node.Inputs {
			switch role := roleOf(node, i); {
			case in.Const != nil, role == measures:
			case role == weighs:
				s.throughLayer(node, harms)
			default:
				s.through(node, i, harms)
			}
		}
	}
	return s
}

// measured returns the statistics of v, if it has any that can be computed with.
func (s *sensitivities) measured(v *graph.Value) *statistics {
	if seen := s.recipe.seen[v]; seen != nil && seen.rows > 0 && seen.magnitudes.finite() {
		return seen
	}
	return nil
}

// beforeActivation is the harm of noise in what v is made from. None gets past where v is held at zero or at its bound.
func (s *sensitivities) beforeActivation(v *graph.Value) []float64 {
	harms := slices.Clone(s.read[v])
	if seen := s.measured(v); seen != nil {
		for c := range harms {
			harms[c] *= seen.activity(c)
		}
	}
	for c, harm := range s.moved[v] {
		harms[c] += harm
	}
	return harms
}

// loseTrack stands in for a reader whose channels cannot be followed: to it, noise counts against all of v's variance.
func (s *sensitivities) loseTrack(v *graph.Value) {
	if seen := s.measured(v); seen != nil {
		harms, signal := s.read[v], minScale
		for c := range harms {
			signal += seen.variance(c)
		}
		for c := range harms {
			harms[c] += 1 / signal
		}
	}
}

func (s *sensitivities) throughLayer(layer *graph.Node, harms []float64) {
	f, data := filtersOf(layer), layer.Inputs[ops.InData]
	seen := s.measured(data)
	if seen == nil || s.channels[data] != dataChannels(layer) {
		s.loseTrack(data)
		return
	}
	if s.channels[layer.Outputs[0]] != resultChannels(layer) || slices.Max(harms) == 0 {
		harms = slices.Repeat([]float64{1}, f.count)
		signal := minScale
		for c, energy := range f.energies(harms) {
			signal += energy * seen.variance(c)
		}
		harms = slices.Repeat([]float64{1 / signal}, f.count)
	}
	s.filters[layer] = harms
	read := s.read[data]
	for c, energy := range f.energies(harms) {
		read[c] += energy
	}
}

// energies sums the squares of the weights that read each channel, with a factor for each filter.
func (f filters) energies(factors []float64) []float64 {
	energies := make([]float64, f.depth*f.groups)
	for k, factor := range factors {
		filter, first := f.at(k)
		for c := range f.depth {
			var energy float32
			for _, w := range filter[c*f.taps:][:f.taps] {
				energy += w * w
			}
			energies[first+c] += factor * float64(energy)
		}
	}
	return energies
}

func (s *sensitivities) through(node *graph.Node, operand int, harms []float64) {
	in, out := node.Inputs[operand], node.Outputs[0]
	l, ok := trace(node, operand, s.channels[out])
	if !ok || l.channels != s.channels[in] || slices.Max(harms) == 0 {
		s.loseTrack(in)
		return
	}
	to, gain := s.read, func(int) float64 { return 1 }
	switch before, after := s.measured(in), s.measured(out); roleOf(node, operand) {
	case moves:
		to = s.moved
	case averages:
		part := min(float64(s.sizes.elements(out))/float64(s.sizes.elements(in)), 1)
		gain = func(int) float64 { return part }
	case computes:
		alone := !slices.ContainsFunc(node.Inputs, func(v *graph.Value) bool { return v != in && v.Const == nil })
		if alone && before != nil && after != nil {
			gain = func(c int) float64 { return after.variance(c) / (before.variance(c) + minScale) }
		}
	}
	sums := to[in]
	for c, harm := range harms {
		if source := l.source(c); source >= 0 && source < l.count {
			sums[source] += harm * gain(c)
		}
	}
}
