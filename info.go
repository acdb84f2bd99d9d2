package octane

import (
	"runtime/debug"
	"sync"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/quant"
	"github.com/octane/octane/preprocess"
)

// Info describes a model or an engine. What it points to is shared, and must not be changed.
type Info struct {
	Precision Precision `json:"precision"`
	// Operators counts the nodes of each kind, in Octane's terms.
	Operators   map[string]int `json:"operators"`
	WeightBytes int            `json:"weight_bytes"`
	// Preprocess turns images into the engine's input. It is nil if the build was given none.
	Preprocess *preprocess.Spec `json:"preprocess,omitempty"`
	// Report is what the build did and measured. A model has none.
	Report *Report `json:"report,omitempty"`
	// Producer is the Version that built the engine.
	Producer string `json:"producer,omitempty"`
	// Labels are those that the build was given.
	Labels map[string]string `json:"labels,omitempty"`
	Origin
}

// Origin says what the model's format implies about the images that it expects.
type Origin struct {
	Caffe         bool `json:"caffe,omitempty"`
	SubtractsMean bool `json:"subtracts_mean,omitempty"` // it was given a mean image
}

// metadata is what an engine holds besides its graph.
type metadata struct {
	Producer   string                   `json:"producer"`
	Precision  Precision                `json:"precision"`
	Profiles   map[string]Profile       `json:"profiles,omitempty"`
	Preprocess *preprocess.Spec         `json:"preprocess,omitempty"`
	Report     *Report                  `json:"report,omitempty"`
	Codings    map[string]*quant.Coding `json:"codings,omitempty"`
	Labels     map[string]string        `json:"labels,omitempty"`
	Origin
}

func describe(g *graph.Graph, m metadata) Info {
	info := Info{Precision: m.Precision, Operators: map[string]int{}, Preprocess: m.Preprocess, Report: m.Report, Producer: m.Producer, Labels: m.Labels, Origin: m.Origin}
	counted := map[*Tensor]bool{nil: true}
	for _, node := range g.Nodes {
		info.Operators[graph.OpName(node.Op)]++
		for _, in := range node.Inputs {
			if !counted[in.Const] {
				info.WeightBytes, counted[in.Const] = info.WeightBytes+len(in.Const.Bytes()), true
			}
		}
	}
	return info
}

// Version is this module's version, as the Go tool recorded it.
func Version() string { return version() }

var version = sync.OnceValue(func() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append([]*debug.Module{&build.Main}, build.Deps...) {
			if module.Path == "github.com/octane/octane" && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
})
