package caffe

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/compose"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// cells gives the column and the row of each pixel of images, as H x W x 1 x 2 floats.
func (l *layer) cells(images value) value {
	columns, rows := l.Iota(images.Dim(3)), l.Iota(images.Dim(2)).Unsqueeze(1)
	plane := images.Dims(2, 4)
	return l.Stack(2, columns.Expand(plane), rows.Expand(plane)).Cast(tensor.Float32).Unsqueeze(2)
}

func widthAndHeight(images value) value { return images.Dims(2, 4).Reverse(0).Cast(tensor.Float32) }

// givenOr reads a width and a height, or one number for both. Zero stands for otherwise.
func (l *layer) givenOr(p *params, both, stem string, otherwise value) value {
	size := p.float(both, 0)
	if width, height := p.float(stem+"_w", size), p.float(stem+"_h", size); width > 0 && height > 0 {
		return l.numbers(tensor.Shape{2}, []float64{width, height})
	}
	return otherwise
}

// priorBox gives 1 x 2 x 4P: the corners of each prior as fractions of the image, and then their variances.
func priorBox(l *layer) value {
	p, features := l.message("prior_box_param"), l.images(0)
	image := l.givenOr(p, "img_size", "img", widthAndHeight(l.images(1)))
	step := l.givenOr(p, "step", "step", image.Div(widthAndHeight(features)))
	centres, sizes := l.cells(features).Add(p.float("offset", 0.5)).Mul(step), priorSizes(p)
	boxes := l.Corners(centres.Div(image), l.numbers(tensor.Shape{1, 1, len(sizes) / 2, 2}, sizes).Div(image))
	if p.bool("clip", false) {
		boxes = boxes.Clamp(0, 1)
	}
	variances := p.floats("variance")
	if len(variances) <= 1 {
		variances = slices.Repeat(append(variances, 0.1)[:1], 4)
	}
	if len(variances) != 4 {
		l.Failf("there must be one variance or four, not %d", len(variances))
	}
	return l.Stack(0, boxes, l.numbers(tensor.Shape{4}, variances).Expand(boxes.AllDims())).Reshape(1, 2, -1)
}

// priorSizes lists the width and the height of each prior of a cell.
func priorSizes(p *params) (sizes []float64) {
	least, most, flip, ratios := p.floats("min_size"), p.floats("max_size"), p.bool("flip", true), []float64{1}
	for _, ratio := range p.floats("aspect_ratio") {
		if !slices.ContainsFunc(ratios, func(other float64) bool { return math.Abs(other-ratio) < 1e-6 }) {
			if ratios = append(ratios, ratio); flip {
				ratios = append(ratios, 1/ratio)
			}
		}
	}
	if len(least) == 0 || len(most) > 0 && len(most) != len(least) || len(least)*len(ratios) > maxAnchors || slices.Min(slices.Concat(least, most, ratios)) <= 0 {
		p.b.Failf("priors need a min_size, as many of max_size or none, and nothing that is not above zero")
	}
	for i, side := range least {
		if sizes = append(sizes, side, side); len(most) > 0 {
			sizes = append(sizes, math.Sqrt(side*most[i]), math.Sqrt(side*most[i]))
		}
		for _, ratio := range ratios[1:] {
			sizes = append(sizes, side*math.Sqrt(ratio), side/math.Sqrt(ratio))
		}
	}
	return sizes
}

// detectionOutput gives rows of image, class, score, left, top, right and bottom.
func detectionOutput(l *layer) []value {
	p := l.message("detection_output_param")
	p.ignore("save_output_param", "visualize", "visualize_threshold", "save_file")
	classes, locations := p.positive("num_classes", 0), 1
	if !p.bool("share_location", true) {
		locations = classes
	}
	byPrior := func(x value, dims ...int) value {
		return l.Add(ops.Reshape{ZeroCopies: true}, x, l.Vector(0, -1, dims)).Move(1, 2)
	}
	boxes, scores := l.decodeBoxes(p, byPrior(l.bottoms[0], locations, 4)), byPrior(l.bottoms[1], classes)
	scores = scores.Greater(p.float("confidence_threshold", 0)).Select(scores, compose.Rejected).WithoutClass(p.int("background_label_id", 0))
	d := l.Detect(l.suppression(p, scores.Shape), boxes, scores)
	if p.bool("clip", false) {
		d.Boxes = d.Boxes.Clamp(0, 1)
	}
	column := func(x value) value { return x.Cast(tensor.Float32).Expand(d.Valid.AllDims()).Unsqueeze(2) }
	image := column(d.Valid.Positions(0))
	rows, valid := l.Concat(2, image, column(d.Classes), column(d.Scores), d.Boxes), d.Valid.Unsqueeze(2)
	imageOnly := l.numbers(tensor.Shape{7}, []float64{1, 0, 0, 0, 0, 0, 0}).Mul(image)
	if len(l.tops) == 2 { // TensorRT's form, which has a fixed size and a count
		padding := imageOnly.Add(l.numbers(tensor.Shape{7}, []float64{0, -1, 0, 0, 0, 0, 0}))
		return []value{valid.Select(rows, padding).Unsqueeze(1), d.Count().Unsqueeze(1, 2)}
	}
	// Caffe lists an image's detections class by class. If there are none at all, each image gets a row of -1.
	order := l.Add(ops.Rank{Axis: 1, Ascending: true}, d.Valid.Select(d.Classes, classes).Cast(tensor.Float32), d.Valid.Dims(1, 2))
	padding := imageOnly.Add(l.numbers(tensor.Shape{7}, []float64{0, -1, -1, -1, -1, -1, -1}))
	listed := d.Valid.Or(d.Count().Reduce(ops.Sum, 0).Equal(0).And(d.Valid.Positions(1).Equal(0)))
	return []value{valid.Select(rows, padding).Gather(0, order.IndicesAlong(1)...).Merge(0, 2).Rows(listed.Flat()).Unsqueeze(0, 1)}
}

func (l *layer) suppression(p *params, scores tensor.Shape) ops.Suppress {
	nms := p.message("nms_param")
	op := ops.Suppress{Candidates: nms.int("top_k", -1), Keep: p.int("keep_top_k", -1), Overlap: float32(nms.float("nms_threshold", 0.3))}
	if nms.float("eta", 1) != 1 {
		l.Failf("adaptive suppression, with an eta other than 1, is not supported")
	}
	if op.Candidates < 0 {
		if op.Candidates = scores[2]; op.Candidates == tensor.Unknown {
			l.Failf("images of varying size need a top_k in nms_param")
		}
	}
	if op.Keep < 0 {
		op.Keep = op.Candidates * scores[1]
	}
	if op.Keep > maxRegions {
		l.Failf("the layer may keep %d boxes of an image; set keep_top_k to at most %d", op.Keep, maxRegions)
	}
	return op
}

// decodeBoxes applies N x L x P x 4 offsets to the priors.
func (l *layer) decodeBoxes(p *params, offsets value) value {
	if shape := l.bottoms[2].Shape; len(shape) < 3 || shape[1] != 2 {
		l.Failf("priors cannot have shape %v", shape)
	}
	table := l.bottoms[2].At(0, 0).Reshape(2, -1, 4)
	priors := table.At(0, 0)
	if !p.bool("variance_encoded_in_target", false) {
		offsets = offsets.Mul(table.At(0, 1))
	}
	from, to := priors.Slice(1, 0, 2), priors.Slice(1, 2, 4)
	size := to.Sub(from)
	switch p.choice("code_type", "CORNER", "", "CORNER", "CENTER_SIZE", "CORNER_SIZE") {
	case "CORNER":
		return priors.Add(offsets)
	case "CORNER_SIZE":
		return priors.Add(offsets.Mul(l.Concat(1, size, size)))
	}
	return l.MoveBoxes(from.Add(to).Mul(0.5), size, offsets)
}
