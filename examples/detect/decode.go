package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/octane/octane"
)

// box is left, top, right and bottom, as fractions of the picture.
type box [4]float64

type detection struct {
	box
	class int
	score float64
}

// fromRows reads SSD's rows of image, class, score and box.
func fromRows(rows *octane.Tensor, least float64) (found []detection, err error) {
	if shape := rows.Shape(); len(shape) != 4 || shape[3] != 7 {
		return nil, fmt.Errorf("the first output is %v, which no DetectionOutput layer gives", rows)
	}
	for i := 0; i < rows.Len(); i += 7 {
		if rows.Float(i) == 0 && rows.Float(i+1) >= 0 && rows.Float(i+2) >= least {
			found = append(found, detection{boxAt(rows, i+3), int(rows.Float(i + 1)), rows.Float(i + 2)})
		}
	}
	return found, nil
}

func boxAt(t *octane.Tensor, i int) box {
	return box{t.Float(i), t.Float(i + 1), t.Float(i + 2), t.Float(i + 3)}
}

// fromRegions moves each of Faster R-CNN's regions by the offsets of each class, and keeps the best of those that overlap.
func fromRegions(outputs octane.Tensors, width, height, least float64) (found []detection, err error) {
	rois, offsets, scores := outputs["rois"], outputs["bbox_pred"], outputs["cls_prob"]
	if rois == nil || offsets == nil || scores == nil || offsets.Len() != 4*scores.Len() {
		return nil, errors.New("a Faster R-CNN needs the outputs rois, bbox_pred and cls_prob")
	}
	columns, classes := rois.Shape()[len(rois.Shape())-1], scores.Shape()[len(scores.Shape())-1]
	if columns == 4 { // a fixed number of regions for each image of the batch
		scores = scores.Rows(0, 1)
	}
	for i := range scores.Len() {
		region, class := i/classes, i%classes
		if class == 0 || scores.Float(i) < least || columns == 5 && rois.Float(5*region) != 0 {
			continue
		}
		roi, d := boxAt(rois, (region+1)*columns-4), detection{class: class, score: scores.Float(i)}
		for axis, extent := range []float64{width, height} {
			size := roi[axis+2] - roi[axis] + 1
			centre, reach := roi[axis]+size*(0.5+offsets.Float(4*i+axis)), size*math.Exp(offsets.Float(4*i+axis+2))/2
			d.box[axis], d.box[axis+2] = max(0, centre-reach)/extent, min(extent, centre+reach)/extent
		}
		if roi != (box{}) { // those only fill the list
			found = append(found, d)
		}
	}
	return distinct(found), nil
}

func distinct(all []detection) (kept []detection) {
	const mostOverlap = 0.3
	slices.SortStableFunc(all, func(a, b detection) int { return cmp.Compare(b.score, a.score) })
	for _, d := range all {
		if !slices.ContainsFunc(kept, func(better detection) bool {
			return better.class == d.class && overlap(better.box, d.box) > mostOverlap
		}) {
			kept = append(kept, d)
		}
	}
	return kept
}

func overlap(a, b box) float64 {
	area := func(b box) float64 { return max(0, b[2]-b[0]) * max(0, b[3]-b[1]) }
	common := area(box{max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])})
	return common / (area(a) + area(b) - common)
}
