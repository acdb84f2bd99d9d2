package conv

import (
	"fmt"
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

const (
	stemChannels    = 4 // a pixel in shared memory has this many, the last ones zero
	maxStemFilters  = 128
	maxStemSteps    = 18 // each takes four registers
	maxStemInputs   = 4
	stemWarps       = 4
	stemLoadsAhead  = 12 // pixels for each thread
	stemSharedBytes = 96 << 10
	warpRows        = 16
)

// stem is the convolution that starts a network. Its few channels would leave the general
// kernels' stages nearly empty. It takes in the Map that converts the image, and the max pool that follows.
type stem struct {
	*problem            // whose out is the pool's, if there is one
	source   *plan.Step // a Map
	pool     []ops.Sweep
}

// stemConfig is all that the kernel's text depends on.
type stemConfig struct {
	Arch              ptx.Arch
	Data              tensor.DType
	Channels, Columns int
	Kernel, Stride    [2]int
	Pool              int // the side of a window that moves by two, or zero
	Source            string
	Inputs            [maxStemInputs]stemInput
	Finish            finish
}

type stemInput struct {
	Type       tensor.DType // invalid past the last input
	PerChannel bool
}

func (f *fuser) fuseStem(p *problem) bool {
	if _, ok := newStem([]*plan.Step{p.Step}, f.target); !ok {
		return false
	}
	parts, inner := []*plan.Step{p.Step}, []*plan.Buffer(nil)
	if source, ok := f.source(p); ok && len(source.In) <= maxStemInputs {
		parts, inner = []*plan.Step{source, p.Step}, append(inner, p.in.Buffer)
	}
	if _, pool, ok := f.link(p.out); ok && p.commutesWith(pool) {
		parts, inner = append(parts, pool), append(inner, p.out.Buffer)
	}
	f.replace(parts, plan.Merge(parts, inner...))
	return true
}

// commutesWith reports whether the step is a max pool that the stem can apply to its sums, before it finishes them.
func (p *problem) commutesWith(step *plan.Step) bool {
	pool, isPool := step.Op.(ops.Pool)
	chain, isChain := p.Epilogue.Chain()
	if !isPool || pool.Average || step.Epilogue != nil || !isChain || chain.Residual != 0 || p.filters > 64 {
		return false
	}
	if len(p.In) > ops.InScale {
		scales := tensor.Reinterpret[float32](bytesOf(p.In[ops.InScale]))[:p.filters]
		if !(slices.Min(scales) >= 0) {
			return false
		}
	}
	sweeps, _ := pool.Sweeps(p.out.Shape)
	return !slices.ContainsFunc(sweeps, func(s ops.Sweep) bool {
		empty := s.Before >= s.Kernel || (s.Out-1)*s.Stride-s.Before >= s.In
		return s.Stride != 2 || s.Dilation != 1 || s.Kernel != sweeps[0].Kernel || s.Kernel != 2 && s.Kernel != 3 || empty
	})
}

// stemTiling gives each block a band of rows, as wide as its warps reach.
type stemTiling struct {
	stem
	stemConfig
	rows int // of results in a band
}

// newStem lays out a convolution, which a Map may precede and a pool may follow.
func newStem(parts []*plan.Step, target kernel.Target) (stemTiling, bool) {
	at := slices.IndexFunc(parts, func(s *plan.Step) bool { _, ok := s.Op.(ops.Conv); return ok })
	p, ok := newProblem(parts[at])
	if !ok || target.Arch < ptx.Ampere || p.in.DType != tensor.Float16 && !p.in.DType.IsQuantized() || p.channels > stemChannels ||
		p.groups > 1 || p.filters > maxStemFilters || len(p.sweeps) != 2 || p.sweeps[0].Dilation*p.sweeps[1].Dilation != 1 {
		return stemTiling{}, false
	}
	t := stemTiling{problem: p, source: parts[0], rows: 1}
	if at == 0 {
		t.source = &plan.Step{Op: ops.Map{Expr: expr.Arg(0, p.in.DType)}, In: p.In[:1]}
	}
	t.stemConfig = stemConfig{Arch: target.Arch, Data: p.in.DType, Channels: p.channels, Columns: plan.RoundUp(p.filters, 16)}
	for axis, s := range p.sweeps {
		t.Kernel[axis], t.Stride[axis] = s.Kernel, s.Stride
	}
	if last := parts[len(parts)-1]; last != p.Step {
		t.pool, _ = last.Op.(ops.Pool).Sweeps(p.out.Shape)
		t.Pool, p.out, p.stored = t.pool[0].Kernel, last.Out[0], p.filters
	}
	t.Finish = p.finish(t.Columns, t.Columns/quad)
	formula, _ := t.sourceFormula()
	t.Source = formula.String()
	for i, v := range t.source.In {
		t.Inputs[i] = stemInput{v.DType, !slices.ContainsFunc(pixelsOf(v).Strides, func(stride int) bool { return stride != 0 })}
	}
	// A pool triples the rows of the smallest band.
	return t, t.steps() <= maxStemSteps && t.patchWidth()*(2*t.Stride[0]+t.Kernel[0])*t.pixelBytes() <= stemSharedBytes/2
}

func (s stem) sourceFormula() (*expr.Expr, []tensor.Bits) {
	return liftFactors(s.source.Op.(ops.Map).Expr, len(s.source.In))
}

func stemTactics(parts []*plan.Step, target kernel.Target) (tactics []kernel.Tactic) {
	base, _ := newStem(parts, target)
	for _, rows := range []int{1, 2, 4, 7, 14, 28} {
		t := base
		if t.rows = rows; rows > 1 && (rows > t.out.Shape[2] || t.sharedBytes() > stemSharedBytes) {
			break
		}
		grid := t.images * t.bands() * t.strips()
		tactics = append(tactics, kernel.Tactic{
			Name: fmt.Sprint("stem rows=", rows), Cost: t.cost(grid, target),
			Launches: func() []kernel.Launch {
				return []kernel.Launch{kernel.Generate(t.stemConfig, generateStem).Launch(t, grid, t.sharedBytes())}
			},
		})
	}
	return tactics
}

// cost estimates the time in microseconds.
func (t stemTiling) cost(grid int, target kernel.Target) float64 {
	const start = 3000 // clocks, which the blocks on a multiprocessor spend together
	blocks := plan.CeilDiv(grid, target.Multiprocessors)
	clocks := t.patchHeight()*t.patchWidth()/2 + t.convRows()*(t.steps()+4)*t.Columns/2
	return 1 + float64(blocks*clocks+plan.CeilDiv(blocks, t.blocksPerSM())*start)/clocksPerMicrosecond
}

// blocksPerSM is how many blocks the registers allow.
func (c stemConfig) blocksPerSM() int {
	registers := 28 + c.Columns/2*c.poolStride() + 2*c.rowPieces()*(c.Kernel[0]+(c.poolStride()-1)*c.Stride[0])
	return 512 / min(max(registers, 96), 255)
}

func (c stemConfig) pixelBytes() int { return stemChannels * c.Data.Size() }

// rowPieces is the number of 16-byte pieces into which a row of the filter is padded. A step multiplies two pieces.
func (c stemConfig) rowPieces() int   { return plan.CeilDiv(c.Kernel[1]*c.pixelBytes(), vectorBytes) }
func (c stemConfig) steps() int       { return plan.CeilDiv(c.Kernel[0]*c.rowPieces(), 2) }
func (c stemConfig) weightBytes() int { return 2 * c.steps() * c.Columns * vectorBytes }

// patchOffset is where the input lies in shared memory, after the weights and the table.
func (c stemConfig) patchOffset() int { return c.weightBytes() + c.Columns*factorBytes }

// warpResults is the number of results in a row that a warp's sixteen pixels yield.
func (c stemConfig) warpResults() int {
	if c.Pool == 0 {
		return warpRows
	}
	return (warpRows-c.Pool)/2 + 1
}

// poolStride is the distance between results, in the convolution's pixels.
func (c stemConfig) poolStride() int { return max(1, min(c.Pool, 2)) }

func (c stemConfig) patchWidth() int {
	pixels := (stemWarps-1)*c.warpResults()*c.poolStride() + warpRows
	return (pixels-1)*c.Stride[1] + c.rowPieces()*vectorBytes/c.pixelBytes()
}

func (t stemTiling) convRows() int    { return (t.rows-1)*t.poolStride() + max(1, t.Pool) }
func (t stemTiling) patchHeight() int { return (t.convRows()-1)*t.Stride[0] + t.Kernel[0] }
func (t stemTiling) bands() int       { return plan.CeilDiv(t.out.Shape[2], t.rows) }
func (t stemTiling) strips() int      { return plan.CeilDiv(t.out.Shape[3], stemWarps*t.warpResults()) }

func (t stemTiling) sharedBytes() int {
	return t.patchOffset() + t.patchHeight()*t.patchWidth()*t.pixelBytes()
}

// paddingWord holds the fill's codes, a byte for each channel.
func (t stemTiling) paddingWord() int {
	var word int32
	for c, code := range t.fill {
		word |= int32(uint8(code)) << (8 * c)
	}
	return int(word)
}

// packedWeights lists the pieces of the filter in order, each for all columns.
func (t stemTiling) packedWeights() kernel.Memory {
	w := t.In[ops.InWeights]
	type key struct {
		constantKey
		stemConfig
	}
	return kernel.Memory{Packed: &kernel.Packed{Key: key{keyOf(w), t.stemConfig}, Make: func() []byte {
		packed, source, size := make([]byte, t.weightBytes()), bytesOf(w), t.Data.Size()
		columnOf := make([]int, t.Columns)
		for column := range columnOf {
			columnOf[filterAt(column, t.Finish.Run)] = column
		}
		for i, index := range w.Shape.Indices() {
			at := index[2]*t.rowPieces()*vectorBytes + index[3]*t.pixelBytes() + index[1]*size
			copy(packed[(at/vectorBytes*t.Columns+columnOf[index[0]])*vectorBytes+at%vectorBytes:], source[i*size:][:size])
		}
		return packed
	}}}
}
