package ops

import (
	"fmt"
	"math"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// The inputs of Attention. The first three have one float type, and keep their
// heads side by side on the last axis, so that each can be a slice of one Dense.
const (
	InQueries = iota // B x L x Heads*D
	InKeys           // B x S x Heads*D
	InValues         // B x S x Heads*E
	InMask           // optional; floats of rank four that broadcast to B x Heads x L x S
)

// Attention computes softmax(Scale * Q Kᵀ + mask) V for each head. The result is B x L x Heads*E,
// in the Wide type. A query whose scores are all minus infinity gives zeros.
type Attention struct {
	Heads int
	Scale float32
}

// Infer implements graph.Op.
func (a Attention) Infer(in []graph.Info) ([]graph.Info, error) {
	if err := checkInputs(in, 3, 4); err != nil {
		return nil, err
	}
	dtype, q, k, v := in[InQueries].DType, in[InQueries].Shape, in[InKeys].Shape, in[InValues].Shape
	unfit := func(x graph.Info) bool {
		return x.DType != dtype || len(x.Shape) != 3 || x.Shape[2] < a.Heads || x.Shape[2]%a.Heads != 0
	}
	if a.Heads < 1 || !dtype.IsFloat() || slices.ContainsFunc(in[:InMask], unfit) ||
		!agree(q[0], k[0]) || !agree(q[0], v[0]) || q[2] != k[2] || !agree(k[1], v[1]) {
		return nil, fmt.Errorf("queries, keys and values cannot be %v in %d heads", in[:InMask], a.Heads)
	}
	if len(in) > InMask {
		mask, scores := in[InMask], a.Scores(q, k)
		if !mask.DType.IsFloat() || !slices.EqualFunc(mask.Shape, scores, func(m, s int) bool { return m == 1 || agree(m, s) }) {
			return nil, fmt.Errorf("a mask of %v does not suit scores of shape %v", mask, scores)
		}
	}
	return result(Wide(dtype), q.With(2, v[2]))
}

// Scores is the shape to which the mask broadcasts.
func (a Attention) Scores(queries, keys tensor.Shape) tensor.Shape {
	return tensor.Shape{queries[0], a.Heads, queries[1], keys[1]}
}

// Eval implements graph.Op.
func (a Attention) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	y, shape := tensor.New(out[0].DType, out[0].Shape), a.Scores(in[InQueries].Shape(), in[InKeys].Shape())
	q, k, v := floats(in[InQueries]), floats(in[InKeys]), floats(in[InValues])
	depth, width := in[InQueries].Shape()[2]/a.Heads, y.Shape()[2]/a.Heads
	mask := tensor.Scalar(0.0)
	if len(in) > InMask {
		mask = in[InMask]
	}
	masks, weights := tensor.RowMajor(mask.Shape()).Broadcast(shape), make([]float64, shape[3])
	for _, index := range shape[:3].Indices() {
		batch, head := index[0], index[1]
		query := (batch*shape[2]+index[2])*a.Heads + head
		key := func(s int) int { return (batch*shape[3]+s)*a.Heads + head }
		greatest, total := math.Inf(-1), 0.0
		for s := range weights {
			sum := 0.0
			for d := range depth {
				sum += q[query*depth+d] * k[key(s)*depth+d]
			}
			// The score is rounded as a kernel's is: a mask of -1e30 leaves nothing of the product.
			score := sum*float64(a.Scale) + mask.Float(masks.At(index)+s*masks.Strides[3])
			weights[s] = y.DType().Float(y.DType().FromFloat(score))
			greatest = max(greatest, weights[s])
		}
		if math.IsInf(greatest, -1) {
			continue
		}
		for s, score := range weights {
			weights[s] = math.Exp(score - greatest)
			total += weights[s]
		}
		for e := range width {
			sum := 0.0
			for s, weight := range weights {
				sum += weight * v[key(s)*width+e]
			}
			y.SetFloat(query*width+e, sum/total)
		}
	}
	return only(y)
}
