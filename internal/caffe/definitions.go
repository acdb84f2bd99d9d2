package caffe

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/octane/octane/internal/ops"
)

const many = math.MaxInt

// definition says how a type of layer is translated.
type definition struct {
	translate   func(*layer) []value
	least, most int  // bottoms
	mixesRows   bool // a row of a top may depend on other rows of the bottoms
}

// rowwise defines a layer that has one top and treats each row by itself.
func rowwise(translate func(*layer) value, least, most int) definition {
	return definition{translate: func(l *layer) []value { return []value{translate(l)} }, least: least, most: most}
}

func mixing(translate func(*layer) value, least, most int) definition {
	d := rowwise(translate, least, most)
	d.mixesRows = true
	return d
}

var definitions = map[string]definition{
	"Input": {translate: inputLayer}, "Parameter": rowwise(parameter, 0, 0),

	"Convolution": {translate: convolution, least: 1, most: many}, "Deconvolution": {translate: deconvolution, least: 1, most: many},
	"Im2col": rowwise(im2col, 1, 1), "Pooling": rowwise(pooling, 1, 1), "SPP": rowwise(pyramidPooling, 1, 1),
	"InnerProduct": rowwise(innerProduct, 1, 1), "Embed": rowwise(embed, 1, 1),
	"Scale": rowwise(scale, 1, 2), "Bias": rowwise(bias, 1, 2), "PReLU": rowwise(prelu, 1, 1),
	"BatchNorm": rowwise(batchNorm, 1, 1), "LRN": rowwise(lrn, 1, 1), "MVN": rowwise(mvn, 1, 1), "Softmax": rowwise(softmax, 1, 1),
	"LSTM": {lstm, 2, 5, true}, "RNN": {rnn, 2, 4, true},

	"AbsVal": neuron(absVal), "BNLL": neuron(bnll), "Clip": neuron(clip), "Dropout": neuron(dropout), "ELU": neuron(elu),
	"Exp": neuron(exponential), "Log": neuron(logarithm), "Power": neuron(power), "ReLU": neuron(relu),
	"Sigmoid": neuron(sigmoid), "Swish": neuron(swish), "TanH": neuron(tanh), "Threshold": neuron(threshold),
	"Eltwise": rowwise(eltwise, 2, many), "Reduction": mixing(reduction, 1, 1), "ArgMax": rowwise(argMax, 1, 1),

	"Concat": rowwise(concat, 1, many), "Slice": {translate: slice, least: 1, most: 1}, "Split": {translate: split, least: 1, most: 1},
	"Flatten": rowwise(flatten, 1, 1), "Reshape": mixing(reshape, 1, 1), "Crop": rowwise(crop, 2, 2), "Tile": rowwise(tile, 1, 1),
	"BatchReindex": mixing(batchReindex, 2, 2), "Filter": {filter, 2, many, true}, "Silence": {translate: silence, least: 1, most: many},

	"Permute": mixing(permute, 1, 1), "Normalize": rowwise(normalize, 1, 1), "PriorBox": mixing(priorBox, 2, 2),
	"DetectionOutput": {detectionOutput, 3, 4, true},
	"ROIPooling":      rowwise(roiPooling, 2, 2), "RPROI": {rproi, 4, 4, true},
}

// reshapePlugin matches the names of the plugins with which TensorRT's sample reshapes to a number of channels.
var reshapePlugin = regexp.MustCompile(`^ReshapeCTo(\d{1,4})$`)

// definition has no translation if the layer is not supported.
func (l *layer) definition() definition {
	if d, ok := definitions[l.kind]; ok {
		return d
	}
	name := l.customName()
	switch channels := reshapePlugin.FindStringSubmatch(name); {
	case ops.Custom{Name: name}.Definition() != nil:
		return definition{custom, 0, many, true}
	case name == "RPROIFused":
		return definitions["RPROI"]
	case l.kind == "Python" && strings.HasSuffix(name, ".ProposalLayer"):
		return mixing(pythonProposal, 3, 3)
	case channels != nil:
		count, _ := strconv.Atoi(channels[1])
		return mixing(func(l *layer) value {
			return l.Add(ops.Reshape{ZeroCopies: true}, l.images(0), l.Vector(0, count, -1, 0))
		}, 1, 1)
	}
	return definition{}
}

// customName is the name under which a program registers an operator for the layer.
func (l *layer) customName() string {
	switch l.kind {
	case "IPlugin":
		return l.name
	case "Python":
		p := l.message("python_param")
		p.ignore("param_str", "share_in_parallel")
		return p.text("module") + "." + p.text("layer")
	}
	return l.kind
}

// custom passes the fields of the layer's parameters as attributes, and its weights as further inputs.
func custom(l *layer) []value {
	op := ops.Custom{Name: l.customName(), Attributes: ops.Attributes{}}
	for _, f := range l.fields {
		if strings.HasSuffix(f.name, "_param") {
			addAttributes(op.Attributes, "", f.fields)
		}
	}
	l.opened = nil
	inputs := l.bottoms
	for _, t := range l.Weights[l.name] {
		inputs = append(inputs, l.Const(t))
	}
	return l.AddN(op, inputs...)
}

// addAttributes gives each value in every form that its text has, since no schema says which is meant.
func addAttributes(attributes ops.Attributes, prefix string, fields []field) {
	for _, f := range fields {
		if f.isMessage {
			addAttributes(attributes, prefix+f.name+".", f.fields)
			continue
		}
		a := attributes[prefix+f.name]
		a.Strings = append(a.Strings, f.value)
		number := strings.NewReplacer("true", "1", "false", "0").Replace(f.value)
		if n, err := strconv.ParseInt(number, 0, 64); err == nil {
			a.Ints = append(a.Ints, n)
		}
		if x, ok := parseFloat(number); ok && !math.IsNaN(x-x) {
			a.Floats = append(a.Floats, float32(x))
		}
		attributes[prefix+f.name] = a
	}
}
