package ops

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// Suppress is greedy non-maximum suppression. Its inputs are float32 boxes of shape B x C x N x 4 or
// B x 1 x N x 4, as left, top, right and bottom, and float32 scores of shape B x C x N. For each image
// and class it goes through the boxes from the highest score down, and keeps those that overlap none
// kept before. Equal scores keep their order; a box that scores NaN or minus infinity is passed over.
//
// The result is the int32 positions of the boxes kept, B x C x Keep, filled up with -1.
type Suppress struct {
	Candidates int     // how many of the best boxes are considered
	Keep       int     // the most that are kept
	Overlap    float32 // the intersection over union above which a box is dropped
	Inclusive  bool    `json:",omitempty"` // it is dropped at Overlap too
	Extent     float32 `json:",omitempty"` // added to each width and height: 1 where corners name pixels
}

// Infer implements graph.Op.
func (s Suppress) Infer(in []graph.Info) ([]graph.Info, error) {
	if err := checkInputs(in, 2, 2); err != nil {
		return nil, err
	}
	boxes, scores := in[0].Shape, in[1].Shape
	if in[0].DType != tensor.Float32 || in[1].DType != tensor.Float32 || len(boxes) != 4 || len(scores) != 3 ||
		!agree(boxes[0], scores[0]) || boxes[1] != 1 && !agree(boxes[1], scores[1]) || !agree(boxes[2], scores[2]) || !agree(boxes[3], 4) {
		return nil, fmt.Errorf("boxes of %v do not suit scores of %v", in[0], in[1])
	}
	if s.Candidates < 1 || s.Keep < 1 {
		return nil, fmt.Errorf("cannot keep %d of %d candidates", s.Keep, s.Candidates)
	}
	return result(tensor.Int32, scores.With(2, s.Keep))
}

// Eval implements graph.Op.
func (s Suppress) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	y, shape := tensor.New(out[0].DType, out[0].Shape), in[1].Shape()
	boxes := tensor.Reinterpret[[4]float32](in[0].Bytes())
	places := tensor.RowMajor(in[0].Shape()[:3]).Broadcast(shape)
	for line, index := range shape[:2].Indices() {
		kept := tensor.Data[int32](y)[line*s.Keep:][:s.Keep]
		count := s.choose(kept, boxes[places.At(index):], tensor.Data[float32](in[1])[line*shape[2]:][:shape[2]])
		for i := count; i < s.Keep; i++ {
			kept[i] = -1
		}
	}
	return only(y)
}

func (s Suppress) choose(kept []int32, boxes [][4]float32, scores []float32) (count int) {
	var order []int32
	for i, score := range scores {
		if float64(score) > math.Inf(-1) {
			order = append(order, int32(i))
		}
	}
	slices.SortFunc(order, func(a, b int32) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), cmp.Compare(a, b)) })
	for _, i := range order[:min(len(order), s.Candidates)] {
		if count < len(kept) && !slices.ContainsFunc(kept[:count], func(k int32) bool { return s.overlaps(boxes[k], boxes[i]) }) {
			kept[count] = i
			count++
		}
	}
	return count
}

// overlaps rounds each step to float32, so that every back end comes to the same decision.
func (s Suppress) overlaps(a, b [4]float32) bool {
	width, height := min(a[2], b[2])-max(a[0], b[0])+s.Extent, min(a[3], b[3])-max(a[1], b[1])+s.Extent
	if !(width > 0 && height > 0) {
		return false
	}
	area := func(box [4]float32) float32 {
		return float32((box[2] - box[0] + s.Extent) * (box[3] - box[1] + s.Extent))
	}
	common := float32(width * height)
	limit := float32((area(a) + area(b) - common) * s.Overlap)
	return common > limit || s.Inclusive && common == limit
}
