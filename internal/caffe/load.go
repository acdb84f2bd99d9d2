// Package caffe translates Caffe's networks, with the layers of SSD and Faster R-CNN, into graphs.
package caffe

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// Limits on the files. Protobuf's own is 2 GiB.
const (
	maxTextBytes   = 16 << 20
	maxBinaryBytes = 1 << 31
)

// Network is a parsed .prototxt with what completes it. Graph changes nothing in it.
type Network struct {
	// Weights may be nil. They are then zeros, or seeded numbers if Random is set.
	Weights Weights
	Random  bool
	// Mean, unless nil, is a C x H x W image to subtract from the first input.
	Mean *tensor.Tensor
	// Outputs names the blobs to compute. If it is empty they are those that no layer reads.
	Outputs []string

	text       []field
	maxWeights int // the number that may be made up
}

// Parse reads the text of a .prototxt.
func Parse(text []byte) (*Network, error) {
	fields, err := parseText(string(text))
	switch {
	case err != nil:
		return nil, fmt.Errorf("not a .prototxt, or a damaged one: %w", err)
	case slices.ContainsFunc(fields, func(f field) bool { return f.name == "base_lr" }):
		return nil, errors.New("this describes a solver; give the network's deploy .prototxt")
	case !slices.ContainsFunc(fields, func(f field) bool { return f.name == "layer" || f.name == "layers" }):
		return nil, errors.New("the network has no layers")
	}
	return &Network{text: fields, maxWeights: maxBinaryBytes / 4}, nil
}

// Load reads a .prototxt, and a .caffemodel and a mean .binaryproto unless their paths are empty.
func Load(path, weights, mean string) (*Network, error) {
	net, err := readFile(path, maxTextBytes, Parse)
	if err == nil && weights != "" {
		net.Weights, err = readFile(weights, maxBinaryBytes, ParseWeights)
	}
	if err == nil && mean != "" {
		net.Mean, err = readFile(mean, maxBinaryBytes, ParseMean)
	}
	return net, err
}

func readFile[T any](path string, limit int64, parse func([]byte) (T, error)) (result T, err error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return result, err
	case info.Size() > limit:
		return result, fmt.Errorf("%s has %d bytes; the limit for such a file is %d", path, info.Size(), limit)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return result, err
	}
	if result, err = parse(data); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return result, err
}

// LacksWeights reports whether a layer has weights to take, and nothing to take them from.
func (n *Network) LacksWeights() bool {
	if n.Weights != nil || n.Random {
		return false
	}
	probe := *n
	probe.maxWeights = 0
	_, err := probe.Graph(nil)
	return err != nil
}

// Graph translates the network. Its inputs have an open batch and otherwise the declared
// dimensions, unless shapes gives others by name: Caffe lets a network be reshaped.
func (n *Network) Graph(shapes map[string]tensor.Shape) (*graph.Graph, error) {
	return graph.Build(func(b *graph.Builder) { newImporter(n, b, shapes).network() })
}
