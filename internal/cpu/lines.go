package cpu

import (
	"fmt"
	"math"
	"unsafe"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// lines is the kernel of depthwise convolutions and max pools with the usual square windows.
// It goes a line of the output at a time, and stages nothing.
type lines struct {
	image, down, across pixelAxis
	source              place
	size                int
	padding             []byte
	vectors             []panel
	weights             func(*thread, *panel) coefficients
	kernel              func(*simd.Line)
	lo, hi              float32
	epilogue            *formula
	direct              bool // the kernel is the epilogue
	tile                local
	width               int // the outputs whose input the first-level cache holds
}

func (b *builder) lines(s *sliding, name string) *kernel {
	if b.step.Out[0].Shape[1] < b.set.Lanes && b.set.Narrow != nil {
		b.set = b.set.Narrow
	}
	x, out, windows, lanes := b.step.In[ops.InData], b.step.Out[0], s.axes, b.set.Lanes
	channels := x.Shape[1]
	if len(windows) != 3 || channels < lanes || s.form == simd.Lanewise && !b.hasConstantWeights() {
		return nil
	}
	l := &lines{image: windows[0], down: windows[1], across: windows[2], source: b.place(x), size: x.DType.Size()}
	if l.down.Kernel != l.across.Kernel || l.across.Dilation > 1 || l.across.stride <= 0 {
		return nil
	}
	if l.direct = l.choose(b.set, s.form, x.DType, s.result); !l.direct && !l.choose(b.set, s.form, x.DType, nil) {
		return nil
	}
	for first := 0; first < channels; first += lanes { // the last vector overlaps the one before
		l.vectors = append(l.vectors, panel{channels: span{min(first, channels-lanes), lanes}, vectors: 1, rowBytes: lanes * wordBytes})
	}
	if s.form == simd.Lanewise {
		packing := depthwisePacking
		packing.overlaps = true
		l.weights = b.weights(packing, []group{{panels: l.vectors}})
	}
	l.width = max(16, firstLevelBytes/(l.down.Kernel*l.across.Stride*channels*l.size))
	l.width = plan.CeilDiv(l.across.Out, plan.CeilDiv(l.across.Out, l.width))
	l.padding = b.padding(s.form, x.DType, ((l.width-1)*l.across.Stride+l.across.Kernel)*l.across.stride+channels*l.size)
	l.epilogue = b.formula(s.result, true, b.step.Operands, out, pixelGrid(out))
	if !l.direct {
		l.tile = b.reserve(l.width * channels * wordBytes)
	}
	cycles := float64(len(l.vectors) * (40 + l.across.Out*l.down.Kernel*l.across.Kernel))
	return b.spans(fmt.Sprintf("%s, lines of %d", name, l.width), l.image.Out*l.down.Out, cycles, func(t *thread, own span) {
		for line := own.first; line < own.first+own.count; line++ {
			for outputs := range (span{0, l.across.Out}).pieces(l.width) {
				l.run(t, line, outputs, channels)
			}
		}
	})
}

// choose looks for a kernel that ends with the given epilogue.
func (l *lines) choose(set *simd.Set, form simd.Form, from tensor.DType, epilogue *expr.Expr) bool {
	chain, ok := epilogue.Chain()
	if !ok || chain.Residual != 0 {
		return false
	}
	l.kernel = set.Line(form, l.across.Kernel, l.across.Stride, from, chain.Type)
	l.lo, l.hi = storedBounds(chain)
	return l.kernel != nil
}

func (l *lines) run(t *thread, line int, outputs span, channels int) {
	pixels, pitch := outputs.plus(line*l.across.Out), l.across.stride
	dst := dense(t.local(l.tile), channels, wordBytes)
	if l.direct {
		dst, _, _ = l.epilogue.out.corner(t, pixels.first, 0)
	}
	left := outputs.first*l.across.Stride - l.across.Before
	skipped := min(max(left, 0), l.across.In-1)
	var rows [5]unsafe.Pointer
	for i := range l.down.Kernel {
		if y := line%l.down.Out*l.down.Stride - l.down.Before + i*l.down.Dilation; y >= 0 && y < l.down.In {
			rows[i] = t.at(l.source, line/l.down.Out*l.image.stride+y*l.down.stride+skipped*pitch)
		}
	}
	args := &t.line
	args.First, args.Bytes, args.Pitch = (left-skipped)*pitch, (l.across.In-skipped)*pitch, pitch
	args.DstPitch, args.Outputs, args.Lo, args.Hi = dst.Row, outputs.count, l.lo, l.hi
	for i, whole := 0, channels/l.vectors[0].channels.count; i < len(l.vectors); i += whole {
		v := &l.vectors[i]
		args.Vectors, args.TableStep = min(whole, len(l.vectors)-i), l.vectors[min(1, len(l.vectors)-1)].offset
		for j, row := range rows[:l.down.Kernel] {
			if args.Rows()[j] = start(l.padding); row != nil {
				args.Rows()[j] = unsafe.Add(row, v.channels.first*l.size)
			}
		}
		if args.Dst = dst.From(0, v.channels.first).Start; l.weights != nil {
			args.Table = l.weights(t, v).scale
		}
		l.kernel(args)
	}
	if !l.direct {
		l.epilogue.apply(t, dst, pixels, span{0, channels})
	}
}

// padding returns a line of at least so many bytes that leaves a window's result as it is. All programs share it.
func (c *compiler) padding(form simd.Form, dtype tensor.DType, bytes int) []byte {
	var bits tensor.Bits
	if form == simd.Greatest {
		bits = dtype.FromFloat(math.Inf(-1))
	}
	if len(c.paddings[bits]) < bytes {
		c.paddings[bits] = repeated(dtype, bits, 2*bytes/dtype.Size())
	}
	return c.paddings[bits]
}
