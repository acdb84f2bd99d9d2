package general

import (
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// lookups arranges a job in which tables say where, along some further axes, the data is. All views have
// the results' shape. The job's inputs are the data, with those axes before its vector, and then the tables.
func lookups(results []plan.View, data plan.View, further tensor.Layout, tables []plan.View, target kernel.Target) (jobs []*job) {
	views, _ := arrange(slices.Concat(results, []plan.View{data}, tables), results[0].MemoryOrder())
	last, choices := len(views[0].Shape)-1, []int{1}
	if !slices.ContainsFunc(views[len(results)+1:], func(v plan.View) bool { return v.Strides[last] != 0 }) {
		choices = widths(views[0].Shape[last], vectorBytes/min(data.DType.Size(), results[0].DType.Size()), target)
	}
	for _, width := range choices {
		cut := vectorize(views, last, width)
		v := &cut[len(results)]
		v.Shape, v.Strides = slices.Insert(v.Shape, last+1, further.Shape...), slices.Insert(v.Strides, last+1, further.Strides...)
		jobs = append(jobs, &job{results: cut[:len(results)], inputs: cut[len(results):]})
	}
	return jobs
}

// indexedJobs serves Gather and Scatter. The results have the shape of the picked elements.
func indexedJobs(results []plan.View, data plan.View, axis int, indices []plan.View, target kernel.Target) []*job {
	base, stretched := ops.IndexLayouts(data.Layout, axis, each(indices, func(v plan.View) tensor.Layout { return v.Layout }))
	tables := each(sequence(0, len(indices)), func(i int) plan.View { return indices[i].With(stretched[i]) })
	return lookups(results, data.With(base), data.Permute(sequence(axis, axis+len(indices))), tables, target)
}

// locate loads and checks the indices of a vector, and returns its address in the data.
// It reports an index that is out of range, and then gives the first place along that axis.
func (g generator) locate(inputs []access, coordinates []ptx.Value) (data port, at ptx.Address, valid ptx.Value) {
	data, rank := g.input(inputs[0], 0), len(coordinates)
	coordinates = slices.Clone(coordinates)
	for i, a := range inputs[1:] {
		sizeOf := func(j *job) int { return j.inputs[0].Shape[rank+i] }
		table, size := g.input(a, 1+i), g.Int(sizeOf).Convert(ptx.U64)
		fault := g.Fault(func(j *job) kernel.Fault {
			return kernel.Fault{Check: i, Explain: func(index int64) error { return &ops.IndexError{Index: index, Size: sizeOf(j)} }}
		})
		index := table.load(table.at(coordinates[:rank]...))[0].Convert(ptx.S64)
		position := index.Lt(0).Select(index.Add(size), index).As(ptx.U64)
		inRange := position.Lt(size)
		g.Guard(inRange.Not(), func() { fault.Store(ptx.S64, index) })
		coordinates, valid = append(coordinates, inRange.Select(position.Convert(ptx.U32), 0)), ptx.All(valid, inRange)
	}
	return data, data.at(coordinates...), valid
}

type gatherConfig struct {
	arch   ptx.Arch
	inputs []access
	ending
}

func gatherTactics(step *plan.Step, op ops.Gather, target kernel.Target) []kernel.Tactic {
	f, constants := epilogueOf(step)
	return each(indexedJobs(resultsOf(step), step.In[0], op.Axis, step.In[1:], target), func(j *job) kernel.Tactic {
		j.constants = constants
		c := gatherConfig{target.Arch, each(j.inputs, accessOf), newEnding(f, j)}
		return elementwiseTactic("gather", step, target, 20*len(j.inputs)+c.instructions(), c, j)
	})
}

func (c gatherConfig) generate() generator {
	g := newGenerator("gather", c.arch, blockThreads)
	vector := g.epilogue(c.ending).begin(g.eachVector(c.rank()))
	g.AwaitPrevious()
	data, at, _ := g.locate(c.inputs, vector.coordinates)
	vector.finish(data.load(at))
	return g
}

// scatterConfig updates data in place. The job's only "result" is the updates.
type scatterConfig struct {
	arch    ptx.Arch
	kind    ops.Reduction
	inputs  []access
	updates access
}

func scatterTactics(step *plan.Step, op ops.Scatter, target kernel.Target) []kernel.Tactic {
	out := step.Out[0]
	canvas := out
	if op.Kind != "" && out.DType.Size() < wordBytes { // atomic operations need whole words
		canvas = plan.NewScratch(tensor.Int32, out.Shape)
		if out.DType.IsFloat() {
			canvas.DType = tensor.Float32
		}
	}
	scatter := each(indexedJobs(step.In[1:2], canvas, op.Axis, step.In[2:], target), func(j *job) kernel.Tactic {
		c := scatterConfig{target.Arch, op.Kind, each(j.inputs, accessOf), accessOf(j.results[0])}
		return elementwiseTactic("scatter", step, target, 20*len(j.inputs)+2*c.updates.instructions(), c, j)
	})
	parts := [][]kernel.Tactic{copyTactics(canvas, step.In[0], target), scatter}
	if canvas.Buffer != out.Buffer {
		parts = append(parts, copyTactics(out, canvas, target))
	}
	return chain("scatter", target, parts...)
}

func (c scatterConfig) generate() generator {
	g := newGenerator("scatter", c.arch, blockThreads)
	updates, coordinates := g.port(c.updates, func(j *job) plan.View { return j.results[0] }), g.eachVector(c.updates.rank)
	g.AwaitPrevious()
	values := updates.load(updates.at(coordinates...))
	data, at, valid := g.locate(c.inputs, coordinates)
	g.ExitIf(valid.Not())
	if c.kind == "" {
		data.store(at, expr.Arg(0, data.dtype), [][]ptx.Value{values})
		return g
	}
	for i, update := range convert(values, updates.dtype, data.dtype) {
		c.combine(data.element(at, i), data.dtype, update)
	}
	return g
}

func (c scatterConfig) combine(at ptx.Address, t tensor.DType, update ptx.Value) {
	b, bits := update.Builder(), ptx.U32
	if t.Size() == 8 {
		bits = ptx.U64
	}
	if c.kind == ops.Sum {
		if t.IsInteger() {
			update = update.As(bits)
		}
		at.AtomicAdd(update)
		return
	}
	old := at.Load(bits)
	b.DoWhile(func() ptx.Value {
		combined := kernel.Compute(b, ops.Scatter{Kind: c.kind}.Combine(t), []ptx.Value{old, update})
		found := at.CompareAndSwap(old, combined.As(bits))
		overtaken := found.Ne(old)
		old.Set(found)
		return overtaken
	})
}
