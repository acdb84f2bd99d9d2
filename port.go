package octane

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/octane/octane/internal/exec"
	"github.com/octane/octane/internal/graph"
)

// Port describes an input or an output.
type Port struct {
	Name  string `json:"name"`
	DType DType  `json:"type"`
	Shape Shape  `json:"shape"` // may hold Unknown
	// Profile is set on an engine's input whose size was given a range.
	Profile *Profile `json:"profile,omitempty"`
}

// Bytes is the size of the port's tensor, or Unknown if a dimension is.
func (p Port) Bytes() int {
	if !p.Shape.Static() {
		return Unknown
	}
	return p.Shape.Size() * p.DType.Size()
}

// Profile is the range of an input's shapes. The engine is tuned for Opt, and refuses what lies outside.
type Profile struct {
	Min Shape `json:"min"`
	Opt Shape `json:"opt"`
	Max Shape `json:"max"`
}

// Fixed is the profile of a single shape.
func Fixed(shape Shape) Profile { return Profile{shape, shape, shape} }

// ParseShape reads a shape such as "1x3x224x224", or "scalar".
func ParseShape(text string) (Shape, error) {
	shape := Shape{}
	if text == "scalar" {
		return shape, nil
	}
	for word := range strings.SplitSeq(strings.ToLower(text), "x") {
		d, err := strconv.Atoi(strings.TrimSpace(word))
		if err != nil || d < 0 {
			return nil, fmt.Errorf("%q is not a shape such as 1x3x224x224", text)
		}
		shape = append(shape, d)
	}
	return shape, shape.Check()
}

// ParseProfile reads one shape, or three as "MIN:OPT:MAX".
func ParseProfile(text string) (Profile, error) {
	var shapes []Shape
	for word := range strings.SplitSeq(text, ":") {
		shape, err := ParseShape(word)
		if err != nil {
			return Profile{}, err
		}
		shapes = append(shapes, shape)
	}
	switch len(shapes) {
	case 1:
		return Fixed(shapes[0]), nil
	case 3:
		return Profile{shapes[0], shapes[1], shapes[2]}, nil
	}
	return Profile{}, fmt.Errorf("%q is neither one shape nor MIN:OPT:MAX", text)
}

// String writes what ParseProfile reads.
func (p Profile) String() string {
	if p.Min.Equal(p.Max) {
		return p.Opt.String()
	}
	return fmt.Sprintf("%v:%v:%v", p.Min, p.Opt, p.Max)
}

// Contains reports whether a shape lies within the profile.
func (p Profile) Contains(shape Shape) bool { return atMost(p.Min, shape) && atMost(shape, p.Max) }

func atMost(a, b Shape) bool { return slices.EqualFunc(a, b, func(x, y int) bool { return x <= y }) }

func (p Profile) clone() Profile {
	return Profile{slices.Clone(p.Min), slices.Clone(p.Opt), slices.Clone(p.Max)}
}

// shape is what all of the profile's shapes have in common.
func (p Profile) shape() Shape {
	shape := slices.Clone(p.Min)
	for axis, d := range p.Max {
		if d != shape[axis] {
			shape[axis] = Unknown
		}
	}
	return shape
}

// checkProfiles refuses profiles that do not suit a graph's inputs.
func checkProfiles(g *graph.Graph, profiles map[string]Profile) error {
	for _, name := range slices.Sorted(maps.Keys(profiles)) {
		i, err := findInput(g, name)
		if err != nil {
			return err
		}
		p := profiles[name]
		for _, shape := range []Shape{p.Min, p.Opt, p.Max} {
			if err := exec.CheckShape(g.Inputs[i], shape); err != nil {
				return fmt.Errorf("%w; only a dimension that the model leaves open can be chosen", err)
			}
		}
		if !p.Contains(p.Opt) {
			return fmt.Errorf("input %q has the shapes %v:%v:%v, but each dimension must have MIN <= OPT <= MAX", name, p.Min, p.Opt, p.Max)
		}
	}
	return nil
}

func describePorts(ports []graph.Port, profiles map[string]Profile) []Port {
	described := make([]Port, len(ports))
	for i, port := range ports {
		described[i] = Port{Name: port.Name, DType: port.DType, Shape: append(Shape{}, port.Shape...)}
		if p, ok := profiles[port.Name]; ok {
			described[i].Profile = new(p.clone())
		}
	}
	return described
}

func findInput(g *graph.Graph, name string) (int, error) {
	i := slices.IndexFunc(g.Inputs, func(port graph.Port) bool { return port.Name == name })
	if i < 0 {
		return i, fmt.Errorf("there is no input %q; the inputs are %q", name, exec.Names(g.Inputs))
	}
	return i, nil
}

// inOrder checks named tensors against a graph's inputs, and lists them in the graph's order.
func inOrder(g *graph.Graph, named Tensors) ([]*Tensor, error) {
	inputs, found := make([]*Tensor, len(g.Inputs)), 0
	for i, port := range g.Inputs {
		if inputs[i] = named[port.Name]; inputs[i] != nil {
			found++
		}
	}
	if found < len(named) {
		for _, name := range slices.Sorted(maps.Keys(named)) {
			if _, err := findInput(g, name); err != nil {
				return nil, err
			}
		}
	}
	return inputs, exec.CheckInputs(g, inputs)
}

func byName(ports []graph.Port, tensors []*Tensor) Tensors {
	named := make(Tensors, len(ports))
	for i, port := range ports {
		named[port.Name] = tensors[i]
	}
	return named
}
