package ops

import (
	"github.com/octane/octane/internal/graph"
)

// All holds a zero value of every operator. An engine file names an operator by
// its type and stores its exported fields, so neither may be renamed once released.
var All = []graph.Op{
	Map{}, Conv{}, Dense{}, MatMul{}, Pool{}, Reduce{}, Softmax{}, Normalize{}, Attention{}, Custom{},
	Transpose{}, Expand{}, Slice{}, Reshape{}, Squeeze{}, Unsqueeze{}, Dims{}, Concat{}, Pad{},
	Suppress{}, RegionPool{},
	Gather{}, Scatter{}, Resample{}, Rank{}, Accumulate{}, Iota{},
	If{}, Loop{}, Recur{}, Assert{}, NonZero{}, Unique{}, Determinant{}, Seed{}, SuppressAll{},
}
