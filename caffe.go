package octane

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/octane/octane/internal/caffe"
	"github.com/octane/octane/internal/graph"
)

// RandomWeights is the ModelOptions.Weights that gives a Caffe model seeded weights. They serve to time a network.
const RandomWeights = "random"

func openCaffe(path string, options ModelOptions) (*Model, error) {
	weights := options.Weights
	switch sibling := strings.TrimSuffix(path, filepath.Ext(path)) + ".caffemodel"; weights {
	case RandomWeights:
		weights = ""
	case "":
		if _, err := os.Stat(sibling); err == nil {
			weights = sibling
		}
	}
	net, err := caffe.Load(path, weights, options.Mean)
	if err != nil {
		return nil, err
	}
	net.Outputs = append([]string(nil), options.Outputs...)
	g, err := net.Graph(nil)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	net.Random = options.Weights == RandomWeights // only a build needs them
	return &Model{graph: g, caffe: net}, nil
}

// shaped returns the graph to build. A Caffe network takes whatever shapes the profiles give its inputs.
func (m *Model) shaped(profiles map[string]Profile) (*graph.Graph, error) {
	if m.caffe == nil {
		return m.graph, nil
	}
	if m.caffe.LacksWeights() {
		return nil, errors.New(`the network has no weights; give its .caffemodel with --weights, or "random" to time it`)
	}
	shapes := map[string]Shape{}
	for name, p := range profiles {
		if p.Contains(p.Opt) { // checkProfiles reports the others
			shapes[name] = p.shape()
		}
	}
	return m.caffe.Graph(shapes)
}

func (m *Model) origin() Origin {
	return Origin{Caffe: m.caffe != nil, SubtractsMean: m.caffe != nil && m.caffe.Mean != nil}
}
