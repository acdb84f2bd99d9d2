package caffe

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/octane/octane/internal/compose"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

type value = compose.Value

// blob is a named tensor. Those of a detector's head have rows for a fixed
// number of regions, so that no shape depends on data until one is presented.
type blob struct {
	value
	present func(value) value // nil for an ordinary blob
}

func (b blob) presented() value {
	if b.present == nil {
		return b.value
	}
	return b.present(b.value)
}

type importer struct {
	*Network
	*compose.Builder
	shapes    map[string]tensor.Shape
	blobs     map[string]blob
	unread    []string // blobs, in the order in which they were made
	inputs    []string
	timeFirst bool // the first axis is time, and not the batch
	madeUp    int  // weights
}

func newImporter(n *Network, b *graph.Builder, shapes map[string]tensor.Shape) *importer {
	return &importer{Network: n, Builder: &compose.Builder{Graph: b}, shapes: shapes, blobs: map[string]blob{}}
}

func (im *importer) network() {
	net := newParams(im.Builder, field{name: "the network", fields: im.text})
	net.ignore("name", "force_backward", "debug_info", "state")
	var layers []*layer
	for _, p := range slices.Concat(net.messages("layer"), net.messages("layers")) {
		if l := im.newLayer(p); l.runs() {
			layers = append(layers, l)
			im.timeFirst = im.timeFirst || l.kind == "LSTM" || l.kind == "RNN"
		}
	}
	im.Builder.Graph.NodeName, net.opened = "", nil
	im.checkSupport(layers)
	im.declareInputs(net)
	net.checkRead()
	for _, l := range layers {
		l.translate()
	}
	im.Builder.Graph.NodeName = ""
	im.declareOutputs()
}

// checkSupport lists all the layers that cannot be translated.
func (im *importer) checkSupport(layers []*layer) {
	examples := map[string]string{}
	for _, l := range slices.Backward(layers) {
		if strings.HasSuffix(strings.ToLower(l.kind), "data") {
			im.Failf("layer %q reads training data; give the network's deploy .prototxt, which declares inputs", l.name)
		}
		if l.definition().translate == nil {
			examples[l.customName()] = l.name
		}
	}
	var missing []string
	for _, kind := range slices.Sorted(maps.Keys(examples)) {
		missing = append(missing, fmt.Sprintf("%q (layer %q)", kind, examples[kind]))
	}
	if missing != nil {
		im.Failf("unsupported layers: %s; a program can define them with octane.RegisterOperator", strings.Join(missing, ", "))
	}
}

func (im *importer) declareInputs(net *params) {
	names, shapes := net.texts("input"), shapesOf(net.messages("input_shape"))
	for dims := range slices.Chunk(net.ints("input_dim"), 4) {
		shapes = append(shapes, dims)
	}
	if len(shapes) != len(names) {
		im.Failf("the network declares %d inputs, but %d shapes", len(names), len(shapes))
	}
	for i, name := range names {
		im.define(name, blob{value: im.input(name, shapes[i])})
	}
}

func shapesOf(messages []*params) (shapes []tensor.Shape) {
	for _, m := range messages {
		shapes = append(shapes, m.ints("dim"))
	}
	return shapes
}

func (im *importer) input(name string, shape tensor.Shape) value {
	given, reshaped := im.shapes[name]
	switch {
	case slices.Contains(im.inputs, name):
		im.Failf("input %q is declared twice", name)
	case len(shape) == 0 || slices.Min(shape) < 1:
		im.Failf("input %q cannot have the shape %v", name, []int(shape))
	case reshaped && len(given) != len(shape):
		im.Failf("input %q cannot be reshaped from %v to %v, which has other axes", name, shape, given)
	case reshaped:
		shape = given
	case !im.timeFirst:
		shape = shape.With(0, tensor.Unknown)
	}
	x := im.Wrap(im.Builder.Graph.Input(name, tensor.Float32, shape))
	if im.inputs = append(im.inputs, name); len(im.inputs) == 1 && im.Mean != nil {
		return x.Sub(im.meanFor(name, shape))
	}
	return x
}

// meanFor crops the centre of the mean image, as Caffe crops that of a test image.
func (im *importer) meanFor(name string, shape tensor.Shape) value {
	mean := im.Const(im.Mean)
	if len(shape) != 4 || shape[1] != mean.Shape[0] || !shape[2:].Static() || shape[2] > mean.Shape[1] || shape[3] > mean.Shape[2] {
		im.Failf("a mean image of shape %v does not cover input %q, of shape %v", mean.Shape, name, shape)
	}
	for axis := 1; axis <= 2; axis++ {
		margin := (mean.Shape[axis] - shape[1+axis]) / 2
		mean = mean.Slice(axis, margin, margin+shape[1+axis])
	}
	return mean
}

func (im *importer) define(name string, b blob) {
	if !slices.Contains(b.Names, name) {
		b.Names = append(b.Names, name)
	}
	im.markRead(name)
	im.blobs[name], im.unread = b, append(im.unread, name)
}

func (im *importer) markRead(name string) {
	im.unread = slices.DeleteFunc(im.unread, func(other string) bool { return other == name })
}

func (im *importer) declareOutputs() {
	names := im.Outputs
	if len(names) == 0 {
		names = slices.DeleteFunc(im.unread, func(name string) bool { return slices.Contains(im.inputs, name) && im.blobs[name].Node == nil })
	}
	if len(names) == 0 {
		im.Failf("the network has no outputs")
	}
	for i, name := range names {
		b, ok := im.blobs[name]
		if !ok {
			im.Failf("there is no blob %q to make an output of; the last ones are %q", name, im.unread)
		}
		if !slices.Contains(names[:i], name) {
			im.Builder.Graph.Output(name, b.presented().Value)
		}
	}
}
