package general

import (
	"slices"

	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// groupKernel is a groupConfig being generated.
type groupKernel struct {
	generator
	groupConfig
	in             port
	end            *epilogue
	group          []ptx.Value // its coordinates
	member, length ptx.Value
	live           ptx.Value // fails in teams beyond the last group, which repeat its work for the sake of the barriers
	within         func(ptx.Value) []ptx.Value
	items          []item // those that are held
}

// item is one vector of a group.
type item struct {
	vector
	position, exists ptx.Value
	coordinates      []ptx.Value
	values           []ptx.Value // as float32
	end              *pending    // set early, if the item is held
}

func (c groupConfig) generate() generator {
	k := &groupKernel{generator: newGenerator("groups", c.arch, c.team.threads()), groupConfig: c}
	shape := func(j *job) tensor.Shape { return j.inputs[0].Shape }
	k.in, k.end, k.length, k.within = k.input(c.data, 0), k.epilogue(c.ending), k.Int(c.length), k.space(c.kept, c.data.rank, shape)
	group, member := c.team.place(k.Builder)
	groups := k.Int(c.groups)
	k.member, k.live, k.group = member, group.Lt(groups), k.space(0, c.kept, shape)(group.Min(groups.Sub(1)))
	switch op := c.op.(type) {
	case ops.Reduce:
		k.reduce(op.Kind)
	case ops.Softmax:
		k.softmax(op.Log, false)
	case maskedSoftmax:
		k.softmax(false, true)
	case ops.Normalize:
		k.normalize(op)
	}
	return k.generator
}

// locate finds the member's item number i from a position on. One beyond the group's end stands in the place of its last.
func (k *groupKernel) locate(from ptx.Value, i int) item {
	position := from.Add(i * k.team.size)
	return item{position: position, exists: position.Lt(k.length), coordinates: slices.Concat(k.group, k.within(position.Min(k.length.Sub(1))))}
}

func (k *groupKernel) fetch(items []item) {
	for i := range items {
		it := &items[i]
		it.vector = k.in.fetch(k.in.at(it.coordinates...), it.exists)
	}
	if _, reduces := k.op.(ops.Reduce); !reduces {
		for i := range items {
			items[i].values = convert(items[i].elements(), k.data.dtype, tensor.Float32)
		}
	}
}

// hold waits for the previous kernel, and loads the items that stay in registers.
func (k *groupKernel) hold() {
	const maxEarly = 16 // elements whose constants, such as a layer's scale and shift, are worth the registers
	for i := range k.held {
		it := k.locate(k.member, i)
		if k.held*k.data.width <= maxEarly {
			it.end = k.end.begin(it.coordinates)
		}
		k.items = append(k.items, it)
	}
	k.AwaitPrevious()
	k.fetch(k.items)
}

// pass visits the member's share of the group.
func (k *groupKernel) pass(visit func(*item)) {
	all := func(items []item) {
		for i := range items {
			visit(&items[i])
		}
	}
	if k.held > 0 {
		all(k.items)
		return
	}
	k.For(k.member, k.length, loadsInFlight*k.team.size, func(position ptx.Value) {
		items := each(sequence(0, loadsInFlight), func(i int) item { return k.locate(position, i) })
		k.fetch(items)
		all(items)
	})
}

// elements is the number in a group.
func (k *groupKernel) elements() ptx.Value { return k.length.Mul(k.data.width / k.totals()) }
