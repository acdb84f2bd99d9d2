package onnx

import (
	"github.com/octane/octane/internal/compose"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// TensorRT's plugins for non-maximum suppression. Their outputs have a fixed size:
// each image's count, and then its boxes, scores and classes from the best down.

// efficientCandidates is how many boxes EfficientNMS_TRT considers: of all classes there, and of each class here.
const efficientCandidates = 4096

// detectorInputs returns B x C x N x 4 or B x 1 x N x 4 boxes, and B x C x N scores.
func (n *node) detectorInputs() (boxes, scores value) {
	n.ignore("plugin_version", "plugin_namespace")
	if boxes = n.ranked(0, 3, 4).Cast(tensor.Float32); boxes.Rank() == 3 {
		boxes = boxes.Unsqueeze(2)
	}
	if scores = n.ranked(1, 3, 4).Cast(tensor.Float32); scores.Rank() == 4 {
		scores = scores.Squeeze(3)
	}
	return boxes.Move(1, 2), scores.Move(1, 2)
}

func (n *node) detections(d compose.Detections, classes value) []value {
	dtype := n.in(0).DType
	return []value{d.Count(), d.Valid.Unsqueeze(2).Select(d.Boxes, 0).Cast(dtype), d.Valid.Select(d.Scores, 0).Cast(dtype), classes}
}

func efficientNMS(n *node) []value {
	n.require("score_threshold", "iou_threshold", "max_output_boxes")
	boxes, scores := n.detectorInputs()
	boxes = n.decodeBoxes(boxes)
	if n.flag("score_activation") {
		scores = scores.Map(expr.Sigmoid)
	}
	scores = scores.AtLeast(n.float("score_threshold", 0)).Select(scores, compose.Rejected).WithoutClass(n.int("background_class", -1))
	var labels value
	switch agnostic := n.flag("class_agnostic"); {
	case agnostic && boxes.Shape[1] == 1: // only a box's best class can survive
		labels, scores = scores.Reduce(ops.ArgMax, 1).Squeeze(1), scores.Reduce(ops.Max, 1)
	case agnostic:
		labels = scores.Positions(1).Expand(scores.AllDims()).Merge(1, 3)
		boxes, scores = boxes.Merge(1, 3).Unsqueeze(1), scores.Merge(1, 3).Unsqueeze(1)
	}
	op := ops.Suppress{Candidates: efficientCandidates, Keep: n.count("max_output_boxes", 0), Overlap: float32(n.float("iou_threshold", 0)), Inclusive: true}
	d := n.Detect(op, boxes, scores)
	if labels.Given() {
		d.Classes = labels.Gather(0, d.Positions.IndicesAlong(1)...)
	}
	return n.detections(d, d.Valid.Select(d.Classes, 0).Cast(tensor.Int32))
}

// decodeBoxes gives corners in order, from boxes that may be offsets to anchors, and may be centres and sizes.
func (n *node) decodeBoxes(boxes value) value {
	halves := func(x value) (value, value) { return x.Slice(3, 0, 2), x.Slice(3, 2, 4) }
	var anchors value
	if n.has(2) {
		anchors = n.ranked(2, 3, 3).Cast(tensor.Float32).Unsqueeze(1)
	}
	switch centred := n.flag("box_coding"); {
	case centred && anchors.Given():
		centres, sizes := halves(anchors)
		return n.MoveBoxes(centres, sizes, boxes)
	case centred:
		return n.Corners(halves(boxes))
	case anchors.Given():
		boxes = boxes.Add(anchors)
	}
	first, second := halves(boxes)
	return n.Concat(3, first.Min(second), first.Max(second))
}

func batchedNMS(n *node) []value {
	n.require("topK", "keepTopK", "scoreThreshold", "iouThreshold")
	n.ignore("shareLocation", "numClasses", "scoreBits") // the shapes tell the first two
	boxes, scores := n.detectorInputs()
	scores = scores.Greater(n.float("scoreThreshold", 0)).Select(scores, compose.Rejected).WithoutClass(n.int("backgroundLabelId", -1))
	op := ops.Suppress{Candidates: n.count("topK", 0), Keep: n.count("keepTopK", 0), Overlap: float32(n.float("iouThreshold", 0))}
	if normalized, caffe := n.int("isNormalized", 1) != 0, n.int("caffeSemantics", 1) != 0; caffe && !normalized {
		op.Extent = 1
	}
	d := n.Detect(op, boxes, scores)
	if n.int("clipBoxes", 1) != 0 {
		d.Boxes = d.Boxes.Clamp(0, 1)
	}
	outputs := n.detections(d, d.Valid.Select(d.Classes, -1).Cast(n.in(0).DType))
	if n.proto.OpType == "BatchedNMS_TRT" { // the dynamic form keeps the axis
		outputs[0] = outputs[0].Squeeze(1)
	}
	return outputs
}
