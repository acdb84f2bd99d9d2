package conv

import (
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

const repackThreads = 256

// computed reports whether the weights, the bias or the scale are known only when the step runs.
func (p *problem) computed() bool {
	return slices.ContainsFunc(p.In[ops.InWeights:], func(v plan.View) bool { return v.Buffer.Kind != plan.Constant })
}

// repacking does on the GPU, in every run, what weights and table do once for constants.
type repacking struct {
	*problem
	packing
	elements                   int
	packedWeights, packedTable kernel.Memory
}

type repackConfig struct {
	Arch    ptx.Arch
	Weights tensor.DType
	Run     int
	Scaled  bool
}

func newRepacking(p *problem, k packing) *repacking {
	columns := plan.RoundUp(p.filters, k.Columns)
	elements := columns * p.taps * k.Window
	workspace := func(bytes int) kernel.Memory { return kernel.Memory{Buffer: &plan.Buffer{Bytes: bytes}} }
	return &repacking{p, k, elements, workspace(elements * p.in.DType.Size()), workspace(columns * factorBytes)}
}

func (r *repacking) launch(arch ptx.Arch) kernel.Launch {
	c := repackConfig{arch, r.In[ops.InWeights].DType, r.Run, len(r.In) > ops.InScale}
	return kernel.Generate(c, generateRepack).Launch(r, plan.CeilDiv(r.elements, repackThreads), 0)
}

// generateRepack gives each thread one packed weight. A column's first also writes its share of the table.
func generateRepack(c repackConfig) *kernel.Template[*repacking] {
	t := kernel.NewTemplate[*repacking]("conv_repack", c.Arch, repackThreads)
	t.ReleaseDependents()
	id, taps := t.GlobalID(), t.Divisor(func(r *repacking) int { return r.taps })
	t.ExitIf(id.Ge(t.Int(func(r *repacking) int { return r.elements })))
	rest, channel := t.Divisor(func(r *repacking) int { return r.Window }).DivMod(id)
	column, tap := taps.DivMod(rest)
	_, inTile := t.Divisor(func(r *repacking) int { return r.Columns }).DivMod(column)
	within := column.And(quad*c.Run - 1) // as in filterAt
	filter := within.Field(1, 2).MulAdd(c.Run, within.Shr(3).MulAdd(2, within.And(1))).Add(column.Sub(within))
	group, _ := t.Divisor(func(r *repacking) int { return r.filters / r.groups }).DivMod(filter)
	depth := t.Int(func(r *repacking) int { return r.channels / r.groups })
	inGroup := channel.Add(declareFirstChannel(t, c.Weights)(column.Sub(inTile))).Sub(group.Mul(depth))
	exists := filter.Lt(t.Int(func(r *repacking) int { return r.filters }))
	load := func(operand int, element ptx.Type, index, valid ptx.Value) ptx.Value {
		from := ptx.Global(t.Pointer(func(r *repacking) kernel.Memory { return kernel.MemoryOf(r.In[operand]) })).Index(index, element.Bytes())
		value := t.Var(ptx.U32, 0)
		t.Guard(valid, func() { from.LoadInto(element, value) })
		return value
	}
	weights := ptx.Global(t.Pointer(func(r *repacking) kernel.Memory { return r.packedWeights }))
	table := ptx.Global(t.Pointer(func(r *repacking) kernel.Memory { return r.packedTable }))
	t.AwaitPrevious()

	bits := map[int]ptx.Type{1: ptx.U8, 2: ptx.U16, 4: ptx.U32}[c.Weights.Size()]
	weight := load(ops.InWeights, bits, filter.MulAdd(depth, inGroup).MulAdd(taps.D, tap), exists.And(inGroup.Lt(depth)))
	weights.Index(id, bits.Bytes()).Store(bits, weight)
	t.ExitIf(tap.Or(channel).Ne(0))
	scale, entry := t.Var(ptx.U32, 0), table.Index(column.Shr(1).MulAdd(4, column.And(1)), wordBytes)
	if c.Scaled {
		scale = load(ops.InScale, ptx.U32, filter, exists)
	}
	entry.Store(ptx.U32, scale)
	entry.At(2*wordBytes).Store(ptx.U32, load(ops.InBias, ptx.U32, filter, exists))
	return t
}
