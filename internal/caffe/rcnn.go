package caffe

import (
	"math"
	"regexp"

	"github.com/octane/octane/internal/compose"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// Limits far above real use.
const (
	maxAnchors = 1 << 10 // of a cell
	maxRegions = 1 << 20 // of an image
)

// proposer is a region proposal layer.
type proposer struct {
	ops.Suppress
	stride, base   float64 // between cells, and the side of the anchor that the others are made from
	centre         float64 // of the first cell's anchors
	ratios, scales []float64
	round          func(float64) float64
	minSide        float64 // before the image was scaled
	undersized     float64 // the score of a box with a shorter side
}

// pythonProposer has py-faster-rcnn's settings for testing.
func pythonProposer() proposer {
	return proposer{
		Candidates: 6000, Keep: 300, Overlap: 0.7, Extent: 1,
		stride: 16, base: 16, centre: 8, ratios: []float64{0.5, 1, 2}, scales: []float64{8, 16, 32}, round: math.RoundToEven,
		minSide: 16, undersized: compose.Rejected,
	}
}

// anchorSizes lists each anchor's width and height.
func (p proposer) anchorSizes() (sizes []float64) {
	for _, ratio := range p.ratios {
		width := p.round(math.Sqrt(p.base * p.base / ratio))
		for _, scale := range p.scales {
			sizes = append(sizes, width*scale, p.round(width*ratio)*scale)
		}
	}
	return sizes
}

// propose returns N x Keep x 4 boxes, of which those that are not valid are zeros.
func (l *layer) propose(p proposer, info value) (boxes, valid value) {
	scores, offsets, anchors := l.images(0), l.images(1), len(p.ratios)*len(p.scales)
	if anchors > maxAnchors || p.Keep > maxRegions {
		l.Failf("%d anchors and %d proposals pass the limits of %d and %d", anchors, p.Keep, maxAnchors, maxRegions)
	}
	if offsets.Shape[1] != 4*anchors || !scores.Shape.Compatible(offsets.Shape.With(1, 2*anchors)) {
		l.Failf("scores of shape %v and offsets of shape %v do not suit %d anchors", scores.Shape, offsets.Shape, anchors)
	}
	if info.Rank() < 2 || info.Shape[1:].Size() < 3 {
		l.Failf("im_info must hold each image's height, width and scale, but has shape %v", info.Shape)
	}
	info = info.Merge(1, info.Rank()).Unsqueeze(1, 2, 3)
	centres, sizes := l.cells(offsets).Mul(p.stride).Add(p.centre), l.numbers(tensor.Shape{anchors, 2}, p.anchorSizes())
	boxes = l.MoveBoxes(centres, sizes, offsets.Move(1, 3).Split(3, anchors, 4))
	boxes = boxes.Split(4, 2, 2).Min(info.Slice(4, 0, 2).Reverse(4).Unsqueeze(4).Sub(1)).Max(0).Merge(4, 6)

	side := func(axis int) value { return boxes.At(4, axis+2).Sub(boxes.At(4, axis)).Add(1) }
	large := side(0).Min(side(1)).AtLeast(info.At(4, 2).Mul(p.minSide))
	scores = large.Select(scores.Slice(1, anchors, 2*anchors).Move(1, 3), p.undersized)
	boxes = boxes.Merge(1, 4)
	kept := l.Add(p.Suppress, boxes.Unsqueeze(1), scores.Merge(1, 4).Unsqueeze(1)).Squeeze(1)
	valid = kept.AtLeast(0)
	return valid.Unsqueeze(2).Select(boxes.Gather(0, kept.IndicesAlong(1)...), 0), valid
}

// numbered puts its image's number before each box, and lists them all: R x 5.
func (l *layer) numbered(boxes value) value {
	images := boxes.Positions(0).Cast(tensor.Float32).Expand(boxes.Dims(0, 2), 1)
	return l.Concat(2, images, boxes).Merge(0, 2)
}

var (
	// settingPattern matches an entry of the YAML in a Python layer's param_str.
	settingPattern = regexp.MustCompile(`["']?(\w+)["']?\s*:\s*(?:!!python/tuple)?([-\d\s.,\[\]()]*)`)
	numberPattern  = regexp.MustCompile(`[\d.]+`)
)

// pythonProposal lists as many regions as it finds.
func pythonProposal(l *layer) value {
	p, python := pythonProposer(), l.message("python_param")
	python.ignore("module", "layer", "share_in_parallel")
	for _, setting := range settingPattern.FindAllStringSubmatch(python.text("param_str"), -1) {
		var numbers []float64
		for _, text := range numberPattern.FindAllString(setting[2], -1) {
			number, _ := parseFloat(text)
			numbers = append(numbers, number)
		}
		switch key := setting[1]; {
		case key == "feat_stride" && len(numbers) == 1:
			p.stride = numbers[0]
		case key == "scales" && len(numbers) > 0:
			p.scales = numbers
		case key == "ratios" && len(numbers) > 0:
			p.ratios = numbers
		default:
			l.Failf("the setting %q in param_str is not supported", setting[0])
		}
	}
	boxes, valid := l.propose(p, l.bottoms[2])
	l.present = func(rows value) value { return rows.Rows(valid.Flat()) }
	return l.numbered(boxes)
}

func (l *layer) regionPool(p *params, absent ops.RegionPool) ops.RegionPool {
	return ops.RegionPool{
		Height: p.positive("pooled_h", absent.Height), Width: p.positive("pooled_w", absent.Width),
		Scale: float32(p.float("spatial_scale", float64(absent.Scale))),
	}
}

func roiPooling(l *layer) value {
	regions := l.bottoms[1]
	if regions.Rank() > 2 {
		regions = regions.Merge(1, regions.Rank())
	}
	return l.Add(l.regionPool(l.message("roi_pooling_param"), ops.RegionPool{Scale: 1}), l.images(0), regions)
}

// rproi is TensorRT's fused layer, whose defaults here are the settings of its sample. Each image has a fixed
// number of regions. Its tops are the boxes, what was pooled from them and, in the oldest form, their count.
func rproi(l *layer) []value {
	p, given := pythonProposer(), l.message("region_proposal_param")
	p.Candidates, p.Keep = given.positive("prenms_top", p.Candidates), given.positive("nms_max_out", p.Keep)
	p.Overlap, p.minSide = float32(given.float("iou_threshold", 0.7)), given.float("min_box_size", p.minSide)
	p.stride = float64(given.positive("feature_stride", 16))
	p.base, p.centre, p.round, p.undersized = p.stride, (p.stride-1)/2, math.Round, -math.MaxFloat32
	for _, setting := range []struct {
		name   string
		values *[]float64
	}{{"anchor_ratio", &p.ratios}, {"anchor_scale", &p.scales}} {
		if given.has(setting.name) {
			*setting.values = given.floats(setting.name)
		}
		if count := len(*setting.values); given.int(setting.name+"_count", count) != count {
			l.Failf("%s_count does not say %d, which is the number given", setting.name, count)
		}
	}
	boxes, valid := l.propose(p, l.bottoms[3])
	pool := l.regionPool(l.message("roi_pooling_param"), ops.RegionPool{Height: 7, Width: 7, Scale: 1.0 / 16})
	pooled, rois := l.Add(pool, l.images(2), l.numbered(boxes)), boxes.Unsqueeze(1)
	count := valid.Cast(tensor.Float32).Reduce(ops.Sum, 1)
	l.present = func(rows value) value {
		if rows.Value == rois.Value || rows.Value == count.Value {
			return rows
		}
		return rows.Split(0, -1, p.Keep)
	}
	return []value{rois, pooled, count}
}
