package conv

import (
	"math/bits"
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/tensor"
)

// stemSource computes the Map before the stem, for the block's patch of the image.
type stemSource struct {
	*stemKernel
	inputs  []sourceInput
	formula *expr.Expr
	factors []ptx.Value

	corner, extent [2]ptx.Value // of the patch in the image, and of the image
	height         ptx.Value    // of the patch
	padding        ptx.Value    // a word of a pixel outside the image
}

type sourceInput struct {
	stemInput
	image   ptx.Address
	strides [4]ptx.Value
}

func (k *stemKernel) declareSource() *stemSource {
	s := &stemSource{stemKernel: k, height: k.Int(stemTiling.patchHeight), padding: k.Int(stemTiling.paddingWord)}
	for i, kind := range k.Inputs {
		if !kind.Type.Valid() {
			break
		}
		in := sourceInput{stemInput: kind}
		for axis := range in.strides {
			in.strides[axis] = k.Int(func(t stemTiling) int { return t.source.In[i].Strides[axis] * kind.Type.Size() })
		}
		in.image = ptx.Global(k.Pointer(func(t stemTiling) kernel.Memory { return kernel.MemoryOf(t.source.In[i]) })).Index(k.image.As(ptx.S32), in.strides[0])
		s.inputs = append(s.inputs, in)
	}
	s.formula, s.factors = declareFormula(k.Template, k.Source, len(s.inputs), func(t stemTiling) []tensor.Bits {
		_, factors := t.sourceFormula()
		return factors
	})
	for axis := range s.corner {
		s.corner[axis] = k.origin[axis].MulAdd(k.Stride[axis], k.Int(func(t stemTiling) int { return -t.sweeps[axis].Before }))
		s.extent[axis] = k.Int(func(t stemTiling) int { return t.sweeps[axis].In })
	}
	return s
}

// loadPatch fills the patch in strips. A thread keeps to one column of a strip, which spares it most of the addressing.
func (s *stemSource) loadPatch() {
	for left := 0; left < s.patchWidth(); left += s.Threads() {
		width := min(s.Threads(), 1<<bits.Len(uint(s.patchWidth()-left-1)))
		y, x := s.ThreadID().DivMod(width)
		s.loadColumn(x.Add(left), y, s.Threads()/width)
	}
}

// loadColumn fills every step-th row of a column, from top on. Its loads are clamped to the image, and not guarded.
func (s *stemSource) loadColumn(x, top ptx.Value, step int) {
	across := x.Add(s.corner[1])
	var readers []func(down ptx.Value) []ptx.Value
	for _, in := range s.inputs {
		readers = append(readers, s.columnReader(in, across.Min(s.extent[1].Sub(1))))
	}
	pitch := s.patchWidth() * s.pixelBytes()
	s.For(top, s.height, stemLoadsAhead*step, func(y ptx.Value) {
		var down [stemLoadsAhead]ptx.Value
		var arguments [stemLoadsAhead][][]ptx.Value
		for i := range down {
			down[i] = y.Add(i * step).Min(s.height.Sub(1)).Add(s.corner[0])
			for _, read := range readers {
				arguments[i] = append(arguments[i], read(down[i].Min(s.extent[0].Sub(1))))
			}
			for _, factor := range s.factors {
				arguments[i] = append(arguments[i], slices.Repeat([]ptx.Value{factor}, s.Channels))
			}
		}
		to := s.patch.Index(x, s.pixelBytes()).Index(y, pitch)
		for i := range down {
			words := s.padPixel(kernel.ComputeWords(s.Builder, s.formula, arguments[i]), down[i].Lt(s.extent[0]).And(across.Lt(s.extent[1])))
			s.Guard(x.Lt(s.patchWidth()).And(y.Add(i*step).Lt(s.height)), func() { to.At(i*step*pitch).Store(ptx.U32, words...) })
		}
	})
}

// columnReader returns the emitter of a pixel's channels, in one column of an input.
func (s *stemSource) columnReader(in sourceInput, across ptx.Value) func(down ptx.Value) []ptx.Value {
	var channels []ptx.Address
	for c := range s.Channels {
		channels = append(channels, in.image.Index(across.As(ptx.S32), in.strides[3]).Index(s.Var(ptx.S32, c), in.strides[1]))
	}
	read := func(down ptx.Value) (values []ptx.Value) {
		for _, channel := range channels {
			values = append(values, channel.Index(down.As(ptx.S32), in.strides[2]).Load(kernel.TypeOf(in.Type)))
		}
		return values
	}
	if in.PerChannel {
		values := read(s.Var(ptx.U32, 0))
		return func(ptx.Value) []ptx.Value { return values }
	}
	return read
}

// padPixel replaces a pixel that lies in the padding. Its spare channels meet weights of zero.
func (s *stemSource) padPixel(words []ptx.Value, inside ptx.Value) []ptx.Value {
	for i, word := range words {
		words[i] = inside.Select(word, s.padding)
	}
	if len(words) < s.pixelBytes()/4 {
		words = append(words, s.Var(ptx.U32, 0))
	}
	return words
}
