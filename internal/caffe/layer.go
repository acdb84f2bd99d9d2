package caffe

import (
	"slices"
	"strings"

	"github.com/octane/octane/internal/tensor"
)

// layer is one that is being translated.
type layer struct {
	*importer
	*params
	name, kind string
	bottoms    []value
	tops       []string
	taken      int               // of its weights
	present    func(value) value // for its tops, as blob has it
}

func (im *importer) newLayer(p *params) *layer {
	im.Builder.Graph.NodeName = ""
	l := &layer{importer: im, params: p, name: p.text("name")}
	im.Builder.Graph.NodeName = l.name
	if l.kind, l.tops = p.text("type"), p.texts("top"); p.name == "layers" {
		if p.has("layer") {
			im.Failf("this syntax is from before 2014; convert the file with Caffe's upgrade_net_proto_text")
		}
		l.kind = currentName(l.kind)
	}
	return l
}

// currentName turns the old syntax's INNER_PRODUCT into InnerProduct.
func currentName(old string) string {
	for name := range definitions {
		if strings.EqualFold(name, strings.ReplaceAll(old, "_", "")) {
			return name
		}
	}
	return old
}

// runs applies the layer's rules to the test phase, at level zero and with no stages.
func (l *layer) runs() bool {
	holds := func(rule *params) bool {
		rule.ignore("not_stage")
		conditions := []bool{
			rule.choice("phase", "TEST", "TRAIN", "TEST") == "TEST", len(rule.texts("stage")) == 0,
			rule.int("min_level", 0) <= 0, rule.int("max_level", 0) >= 0,
		}
		return !slices.Contains(conditions, false)
	}
	included, excluded := l.messages("include"), l.messages("exclude")
	l.opened = nil
	return (len(included) == 0 || slices.ContainsFunc(included, holds)) && !slices.ContainsFunc(excluded, holds)
}

func (l *layer) translate() {
	l.Builder.Graph.NodeName = l.name
	l.ignore("phase", "param", "loss_weight", "propagate_down", "blobs_lr", "weight_decay", "blob_share_mode")
	d := l.definition()
	l.gatherBottoms(d)
	results := d.translate(l)
	l.checkRead()
	if stored := len(l.Weights[l.name]); stored > l.taken && l.taken > 0 {
		l.Failf("the layer takes %d tensors of weights, but the file has %d for it", l.taken, stored)
	}
	if len(l.tops) > len(results) {
		l.Failf("the layer has %d tops, but %s gives %d", len(l.tops), l.kind, len(results))
	}
	for i, name := range l.tops {
		l.define(name, blob{results[i], l.present})
	}
}

func (l *layer) gatherBottoms(d definition) {
	names := l.texts("bottom")
	if len(names) < d.least || len(names) > d.most {
		l.Failf("%s cannot have %d bottoms", l.kind, len(names))
	}
	for _, name := range names {
		b, ok := l.blobs[name]
		if !ok {
			l.Failf("no input or earlier layer makes its bottom %q", name)
		}
		if d.mixesRows {
			b = blob{value: b.presented()}
		}
		if l.kind != "ROIPooling" || b.present == nil { // the head's results mean nothing without the proposals
			l.markRead(name)
		}
		if l.bottoms = append(l.bottoms, b.value); b.present != nil {
			l.present = b.present
		}
	}
}

// learned returns the layer's next tensor of weights, which must have the given shape.
func (l *layer) learned(shape ...int) value {
	wanted, number := tensor.Shape(shape), l.taken
	l.taken++
	if err := wanted.Check(); err != nil {
		l.Failf("its weights: %w", err)
	}
	if wanted.Size() < 1 {
		l.Failf("its weights would have the shape %v; the sizes that decide it must be fixed", wanted)
	}
	stored := l.Weights[l.name]
	switch {
	case l.Weights == nil:
		return l.Const(l.makeUp(wanted, number))
	case len(stored) == 0:
		l.Failf("the weights file has nothing for this layer; it may belong to another network")
	case number >= len(stored):
		l.Failf("the layer takes a further tensor of shape %v, but the weights file has only %d for it", wanted, len(stored))
	case !fits(stored[number].Shape(), wanted):
		l.Failf("the layer takes weights of shape %v, but those in the file have shape %v", wanted, stored[number].Shape())
	}
	return l.Const(stored[number].Select(tensor.RowMajor(wanted)))
}

func (l *layer) makeUp(shape tensor.Shape, number int) *tensor.Tensor {
	if l.madeUp += shape.Size(); l.madeUp > l.maxWeights {
		l.Failf("the network has more than %d weights, which no .caffemodel can hold", l.maxWeights)
	}
	t := tensor.New(tensor.Float32, shape)
	if l.Random {
		randomize(t, l.name, number)
	}
	return t
}

// learnedIf returns the zero value for weights that the layer does without.
func (l *layer) learnedIf(present bool, shape ...int) value {
	if !present {
		return value{}
	}
	return l.learned(shape...)
}

// axis reads an axis of the first bottom, which counts from the back if it is negative.
func (l *layer) axis(p *params, name string, absent int) int {
	axis, x := p.int(name, absent), l.bottoms[0]
	if axis < -x.Rank() || axis >= x.Rank() {
		l.Failf("%s is %d, but the bottom has shape %v", name, axis, x.Shape)
	}
	if axis = (axis + x.Rank()) % x.Rank(); axis == 0 && l.present != nil {
		l.Failf("%s cannot work across the regions of a proposal layer", l.kind)
	}
	return axis
}

// images returns a bottom that must be N x C x H x W.
func (l *layer) images(bottom int) value {
	x := l.bottoms[bottom]
	if x.Rank() != 4 {
		l.Failf("%s takes images of four axes, not shape %v", l.kind, x.Shape)
	}
	return x
}

// channels returns the first bottom and the size of its second axis.
func (l *layer) channels() (value, int) {
	x := l.bottoms[0]
	if x.Rank() < 2 {
		l.Failf("%s takes data with channels, not shape %v", l.kind, x.Shape)
	}
	return x, x.Shape[1]
}

func (l *layer) numbers(shape tensor.Shape, numbers []float64) value {
	return l.Const(tensor.Of(shape, numbers).Convert(tensor.Float32))
}
