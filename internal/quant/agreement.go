package quant

import (
	"fmt"
	"math"
	"slices"

	"github.com/octane/octane/internal/tensor"
)

// Agreement compares a tensor of the engine with that of the float model.
type Agreement struct {
	Output  string `json:"output"`
	Samples int    `json:"samples"`
	// Error is the root mean square of the difference, over the standard deviation of the float values.
	Error  float64 `json:"error"`
	Cosine float64 `json:"cosine"` // the mean over the samples
	// Top1 is the part of the samples whose greatest element is the same one. It is nil unless each sample is a vector.
	Top1 *float64 `json:"top1,omitempty"`
}

func (a Agreement) String() string {
	text := fmt.Sprintf("error %.4f, cosine %.5f", a.Error, a.Cosine)
	if a.Top1 != nil {
		text += fmt.Sprintf(", same top-1 %.1f%%", 100**a.Top1)
	}
	return text
}

// MaxError stands for a result that is not finite, or has the wrong shape.
const MaxError = 1e6

// tally adds up the comparisons of one tensor.
type tally struct {
	count, sum, squares, differences, cosines float64
	samples, parts, vectors, sameTop          int
}

func (t *tally) add(got, want *tensor.Tensor, samples int) {
	if !got.Shape().Equal(want.Shape()) {
		t.differences = math.Inf(1)
		return
	}
	t.samples += samples
	shape := want.Shape()
	if len(shape) < 2 || shape[0] != samples {
		samples = 1
	}
	size := want.Len() / samples
	if size == 0 {
		return
	}
	a, b := floatsOf(got), floatsOf(want)
	for i := range samples {
		t.addSample(a[i*size:][:size], b[i*size:][:size], size > 1 && (len(shape) == 2 || len(shape) == 4) && shape[1] == size)
	}
}

// minClasses is the length from which a vector is taken for scores or an embedding, and not for
// coordinates. An offset that all its elements share changes no ranking, and is not counted.
const minClasses = 256

func (t *tally) addSample(got, want []float32, vector bool) {
	var dot, gotSquares, wantSquares, offset float64
	for i := range want {
		if a, b := float64(got[i]), float64(want[i]); math.Abs(b) <= math.MaxFloat32 {
			t.count, t.sum, t.differences = t.count+1, t.sum+b, t.differences+square(a-b)
			dot, gotSquares, wantSquares = dot+a*b, gotSquares+a*a, wantSquares+b*b
			offset += a - b
		}
	}
	t.parts, t.squares = t.parts+1, t.squares+wantSquares
	if cosine := dot / math.Sqrt(gotSquares*wantSquares); !math.IsNaN(cosine) {
		t.cosines += cosine
	} else if gotSquares == wantSquares {
		t.cosines++
	}
	if vector && len(want) >= minClasses {
		t.differences = max(t.differences-square(offset)/float64(len(want)), 0)
	}
	if vector {
		if t.vectors++; slices.Index(got, slices.Max(got)) == slices.Index(want, slices.Max(want)) {
			t.sameTop++
		}
	}
}

// minSpread, as a part of its size, is the deviation that a nearly constant tensor is taken to have.
const minSpread = 0.1

// spread is the sum of the squared deviations of the float values.
func (t *tally) spread() float64 {
	return max(t.squares-square(t.sum)/max(t.count, 1), square(minSpread)*t.squares, minScale)
}

func (t *tally) agreement(name string) Agreement {
	a := Agreement{Output: name, Samples: t.samples, Error: math.Sqrt(t.differences / t.spread()), Cosine: t.cosines / float64(max(t.parts, 1))}
	if !(a.Error < MaxError) {
		a.Error = MaxError
	}
	if t.vectors > 0 && t.vectors == t.parts {
		a.Top1 = new(float64(t.sameTop) / float64(t.parts))
	}
	return a
}
