package cpu

import (
	"encoding/binary"
	"fmt"
	"slices"
	"unsafe"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/cpu/team"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// packing is the order of a filter's weights: tap by tap with the channels
// innermost, in runs of some taps that zeros pad to whole words.
type packing struct {
	arithmetic
	runTaps, runWords int
	// If merged is above one, a panel is so many groups, whose channels lie side by side.
	merged   int
	overlaps bool // the panels are single vectors, and the last is moved back to be whole
}

// packer lays out the step's weights. A panel has a row each of initial sums, scales and biases, and then one for each word.
type packer struct {
	packing
	lanes, depth   int
	filters        *matrix // filters by channels, at the first tap
	taps           []int
	perFilter      []*matrix // the bias and any scale
	integerBias    bool
	convert        simd.Kernel
	words          *simd.Mover
	plain, widened local // a panel's filters, one after another
}

const headerRows = 3

func (b *builder) packer(p packing) *packer {
	w := b.step.In[ops.InWeights]
	k := &packer{
		packing: p, lanes: b.set.Lanes, filters: b.matrix(w, grid{[]int{0}, []int{1}}), taps: pick(w, pixelGrid(w).rows[1:]...).offsets(),
		integerBias: b.step.In[ops.InBias].DType == tensor.Int32, convert: b.set.Cast(w.DType, p.weights),
	}
	k.depth, k.words = len(k.taps)/p.runTaps*p.runWords, b.set.Mover(k.weightWord())
	for _, v := range b.step.In[ops.InBias:] {
		k.perFilter = append(k.perFilter, b.matrix(v, grid{columns: []int{0}}))
	}
	elements := min(w.Shape[0], b.set.TileWidth*k.lanes) * k.depth * p.perWord()
	k.plain, k.widened = b.reserve(elements*w.DType.Size()), b.reserve(elements*p.weights.Size())
	return k
}

// weightWord is the size of the weights that meet one word of data.
func (k *packer) weightWord() int { return k.perWord() * k.weights.Size() }

func (k *packer) bytes(p *panel) int {
	return plan.RoundUp(p.vectors*k.lanes*(headerRows*wordBytes+k.depth*k.weightWord()), cacheLine)
}

func (k *packer) coefficients(packed unsafe.Pointer, p *panel) coefficients {
	row := p.rowBytes
	c := coefficients{packed, unsafe.Add(packed, row), unsafe.Add(packed, 2*row), unsafe.Add(packed, headerRows*row), p.vectors * k.lanes * k.weightWord()}
	if k.integerBias {
		c.scale = nil
	}
	return c
}

// gather returns a panel's filters in the type of the weights, one to a row.
func (k *packer) gather(t *thread, filters span) simd.Strided {
	length, channels, size := k.depth*k.perWord(), k.filters.columns.count(), k.filters.size
	plain, widened := dense(t.local(k.plain), length, size), dense(t.local(k.widened), length, k.weights.Size())
	clear(sliceAt[byte](plain.Start, filters.count*plain.Row))
	first, _, _ := k.filters.corner(t, filters.first, 0)
	groups := max(k.merged, 1)
	rows := filters.count / groups
	for tap, offset := range k.taps {
		src := simd.Strided{Start: unsafe.Add(first.Start, offset), Row: first.Row, Column: first.Column}
		for g := range groups {
			column := tap/k.runTaps*k.runWords*k.perWord() + (tap%k.runTaps*groups+g)*channels
			k.filters.mover.Move(&t.block, plain.From(g*rows, column), src.From(g*rows, 0), rows, channels)
		}
	}
	t.unary(k.convert, widened, plain, filters.count, length)
	return widened
}

func (k *packer) pack(t *thread, packed unsafe.Pointer, p *panel) {
	clear(sliceAt[byte](packed, k.bytes(p)))
	c, filters := k.coefficients(packed, p), k.gather(t, p.channels)
	words := simd.Strided{Start: filters.Start, Row: k.weightWord(), Column: filters.Row}
	k.words.Move(&t.block, simd.Strided{Start: c.weights, Row: c.step, Column: k.weightWord()}, words, k.depth, p.channels.count)
	k.packHeader(t, c, p.channels)
	if k.shift == 0 {
		return
	}
	for i := range p.channels.count {
		var sum int32
		for _, w := range sliceAt[int8](filters.From(i, 0).Start, filters.Row) {
			sum += int32(w)
		}
		sliceAt[int32](c.initial, i+1)[i] -= int32(k.shift) * sum
	}
}

func (k *packer) packHeader(t *thread, c coefficients, filters span) {
	fill := func(row unsafe.Pointer, from *matrix) {
		from.transfer(t, span{0, 1}, filters, dense(row, 0, wordBytes), false)
	}
	switch {
	case k.integerBias:
		fill(c.initial, k.perFilter[0])
		return
	case len(k.perFilter) > 1:
		fill(c.scale, k.perFilter[1])
	default:
		for i := range filters.count {
			sliceAt[float32](c.scale, filters.count)[i] = 1
		}
	}
	fill(c.bias, k.perFilter[0])
}

// packedWeights are shared by all programs that pack the same constants in the same way.
type packedWeights struct {
	memory  []byte
	sources []plan.View // kept alive, so that the addresses in the key stay theirs
}

// weights returns how a task gets a panel's coefficients: packed now if they are constant, or else each time.
func (b *builder) weights(p packing, groups []group) func(*thread, *panel) coefficients {
	if !b.hasConstantWeights() {
		k := b.packer(p)
		spare := b.reserve(k.bytes(&groups[0].panels[0]))
		return func(t *thread, p *panel) coefficients {
			k.pack(t, t.local(spare), p)
			return k.coefficients(t.local(spare), p)
		}
	}
	once := builder{compiler: b.compiler, set: b.set, step: b.step}
	k := once.packer(p)
	packed := once.packOnce(fmt.Sprint(p), b.step.In[ops.InWeights:], groups, k.bytes, k.pack)
	return func(_ *thread, p *panel) coefficients { return k.coefficients(unsafe.Add(packed, p.offset), p) }
}

func (b *builder) hasConstantWeights() bool {
	return !slices.ContainsFunc(b.step.In[ops.InWeights:], func(v plan.View) bool { return v.Buffer.Kind != plan.Constant })
}

// packOnce gives the panels their offsets, and packs them unless another program has.
func (b *builder) packOnce(format string, sources []plan.View, groups []group, size func(*panel) int, pack func(*thread, unsafe.Pointer, *panel)) unsafe.Pointer {
	var panels []*panel
	bytes := 0
	for _, g := range groups {
		for i := range g.panels {
			g.panels[i].offset, panels = bytes, append(panels, &g.panels[i])
			bytes += size(&g.panels[i])
		}
	}
	key := fmt.Sprint(format, b.set.Lanes, len(groups), identify(sources...))
	if b.packed[key] == nil {
		memory := allocate(bytes)
		b.parallel(len(panels), func(t *thread, i int) { pack(t, start(memory[panels[i].offset:]), panels[i]) })
		b.packed[key] = &packedWeights{memory, sources}
	}
	return start(b.packed[key].memory)
}

// identify names views of constants by their addresses.
func identify(views ...plan.View) string {
	var key []byte
	for _, v := range views {
		for _, n := range slices.Concat([]int{int(uintptr(unsafe.Pointer(v.Buffer.Const))), v.Offset, len(v.Shape)}, v.Shape, v.Strides) {
			key = binary.AppendVarint(key, int64(n))
		}
	}
	return string(key)
}

// parallel runs tasks that read only constants, at compile time.
func (b *builder) parallel(tasks int, run func(t *thread, task int)) {
	threads := make([]thread, min(b.threads, tasks))
	helpers := team.New(len(threads), func(member, task int) {
		t := &threads[member]
		if t.memory == nil {
			t.memory = allocate(b.threadBytes)
		}
		run(t, task)
	})
	helpers.Begin()
	defer helpers.End()
	if err := helpers.Run(tasks); err != nil {
		panic(err)
	}
}
