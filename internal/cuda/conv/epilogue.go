package conv

import (
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/tensor"
)

// epilogue emits a finish: scale and bias, the step's expression, and the store.
type epilogue struct {
	*ptx.Builder
	finish
	formula *expr.Expr
	factors []ptx.Value
	held    [][]ptx.Value // of the table, by span

	out, outPitch, filters ptx.Value
	operands               []operand
	extents                []ptx.Divisor // of the spatial axes
}

type operand struct {
	operandKind
	base, channelStride ptx.Value
	strides             []ptx.Value // in bytes: the pitch or, if Scattered, of the images and each spatial axis
}

// declareFormula parses a lifted expression, and declares its factors as parameters.
func declareFormula[P any](t *kernel.Template[P], text string, first int, of func(P) []tensor.Bits) (*expr.Expr, []ptx.Value) {
	formula := new(expr.Expr)
	if err := formula.UnmarshalText([]byte(text)); err != nil {
		panic(err) // String wrote it
	}
	var factors []ptx.Value
	for _, node := range formula.Nodes() {
		if i := len(factors); node.Op == expr.OpArg && int(node.Bits) >= first {
			factors = append(factors, t.Int(func(p P) int { return int(of(p)[i]) }))
		}
	}
	return formula, factors
}

// declareEpilogue declares the parameters that a finish needs.
func declareEpilogue[P posed](t *kernel.Template[P], f finish) *epilogue {
	return declareEpilogueOf(t, f, P.conv)
}

// declareEpilogueOf is declareEpilogue for one of a kernel's several convolutions.
func declareEpilogueOf[P any](t *kernel.Template[P], f finish, of func(P) *problem) *epilogue {
	e := &epilogue{
		Builder: t.Builder, finish: f,
		out:      t.Pointer(func(p P) kernel.Memory { return kernel.MemoryOf(of(p).out) }),
		outPitch: t.Int(func(p P) int { return pitchBytes(of(p).out) }),
		filters:  t.Int(func(p P) int { return of(p).stored }),
	}
	e.formula, e.factors = declareFormula(t, f.Formula, 1+len(f.operands()), func(p P) []tensor.Bits { return of(p).factors })
	for axis := range f.Rank {
		e.extents = append(e.extents, t.Divisor(func(p P) int { return of(p).sweeps[axis].Out }))
	}
	for i, kind := range f.operands() {
		stride := func(axis int) ptx.Value {
			return t.Int(func(p P) int { return of(p).Operands[i].Strides[axis] * kind.Type.Size() })
		}
		o := operand{operandKind: kind, channelStride: stride(1)}
		o.base = t.Pointer(func(p P) kernel.Memory { return kernel.MemoryOf(of(p).Operands[i]) })
		if kind.Scattered {
			o.strides = append(o.strides, stride(0))
			for axis := range f.Rank {
				o.strides = append(o.strides, stride(2+axis))
			}
		} else {
			o.strides = append(o.strides, t.Int(func(p P) int {
				return append(pixelsOf(of(p).Operands[i]).Strides, 0)[0] * kind.Type.Size()
			}))
		}
		e.operands = append(e.operands, o)
	}
	return e
}

// row is one output pixel, as a thread sees it.
type row struct {
	pixel, valid ptx.Value // an invalid pixel is not stored
	channel      ptx.Value // the thread's first, to which offsets are added
}

// load reads the operands of the run at an offset. It reads valid memory for any row, so that no load is guarded.
func (e *epilogue) load(r row, offset int) [][]ptx.Value {
	if len(e.operands) == 0 {
		return nil
	}
	pixel := r.valid.Select(r.pixel, 0)
	position := make([]ptx.Value, 1+e.Rank)
	position[0] = pixel
	for axis, extent := range slices.Backward(e.extents) {
		position[0], position[1+axis] = extent.DivMod(position[0])
	}
	loaded := make([][]ptx.Value, len(e.operands))
	for i, o := range e.operands {
		from, index := ptx.Global(o.base), []ptx.Value{pixel}
		if o.Scattered {
			index = position
		}
		for axis, stride := range o.strides {
			from = from.Index(index[axis].As(ptx.S32), stride)
		}
		loaded[i] = e.loadRun(o, from, r.channel, offset)
	}
	return loaded
}

func (e *epilogue) loadRun(o operand, from ptx.Address, channel ptx.Value, offset int) (values []ptx.Value) {
	size := o.Type.Size()
	switch {
	case !o.Vector:
		for j := range e.Run {
			at := channel.Add(offset + j).Min(e.filters.Sub(1))
			values = append(values, from.Index(at.As(ptx.S32), o.channelStride).Load(kernel.TypeOf(o.Type)))
		}
		return values
	case e.Partial:
		from = from.Index(channel.Add(offset).Min(e.filters.Sub(e.Run)), size)
	default:
		from = from.Index(channel, size).At(offset * size)
	}
	for at := 0; at < e.Run*size; at += vectorBytes {
		values = append(values, from.At(at).LoadVector(ptx.U32, min(vectorBytes, e.Run*size)/4)...)
	}
	return values
}

// loadFactors reads the table's entries for a run. They lie in pairs of columns, pairStride bytes apart.
func (e *epilogue) loadFactors(table ptx.Address, pairStride int) (factors []ptx.Value) {
	for pair := range e.Run / 2 {
		if entry := table.At(pair * pairStride); e.Scaled {
			factors = append(factors, entry.LoadVector(ptx.F32, 4)...)
		} else {
			factors = append(append(factors, ptx.Value{}, ptx.Value{}), entry.At(factorBytes).LoadVector(kernel.TypeOf(e.Result), 2)...)
		}
	}
	return factors
}

// compute turns a run of sums into the words that are stored.
func (e *epilogue) compute(sums, factors []ptx.Value, loaded [][]ptx.Value) []ptx.Value {
	results := make([]ptx.Value, len(sums))
	for j, sum := range sums {
		scale, bias := factors[j/2*4+j%2], factors[j/2*4+2+j%2]
		if e.Scaled {
			results[j] = sum.Convert(ptx.F32).MulAdd(scale, bias)
		} else {
			results[j] = sum.Add(bias)
		}
	}
	arguments := [][]ptx.Value{results}
	for i, values := range loaded {
		if e.operands[i].Vector {
			values = kernel.Unpack(values, e.operands[i].Type)
		}
		arguments = append(arguments, values)
	}
	for _, factor := range e.factors {
		arguments = append(arguments, slices.Repeat([]ptx.Value{factor}, len(sums)))
	}
	return kernel.ComputeWords(e.Builder, e.formula, arguments)
}

// store writes what compute made of the run at an offset.
func (e *epilogue) store(r row, offset int, words []ptx.Value) {
	t := e.formula.Type
	to := ptx.Global(e.out).Index(r.channel, t.Size()).Index(r.pixel, e.outPitch).At(offset * t.Size())
	exists := func(j int) ptx.Value {
		if !e.Partial {
			return r.valid
		}
		return r.valid.And(r.channel.Add(offset + j).Lt(e.filters))
	}
	if !e.Ragged {
		e.Guard(exists(0), func() { to.Store(ptx.U32, words...) })
		return
	}
	for j, element := range kernel.Unpack(words, t)[:e.Run] {
		e.Guard(exists(j), func() { to.At(j*t.Size()).Store(kernel.TypeOf(t), element) })
	}
}
