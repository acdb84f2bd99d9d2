package general

import (
	"github.com/octane/octane/internal/cuda/ptx"
)

// team is the threads of a block that work on one group of elements. Both numbers are powers of two.
type team struct {
	size    int
	spacing int // from one member's number in the block to the next's
}

func (t team) threads() int { return max(t.size*t.spacing, 128) }

func (t team) perBlock() int { return t.threads() / t.size }

// place returns the number of the thread's team within the grid, and its own within the team.
func (t team) place(b *ptx.Builder) (group, member ptx.Value) {
	rest, low := b.ThreadID().DivMod(t.spacing)
	high, member := rest.DivMod(t.size)
	return b.BlockID().MulAdd(t.perBlock(), high.MulAdd(t.spacing, low)), member
}

// sharedBytes is what agree needs for the given number of registers.
func (t team) sharedBytes(registers int) int {
	if t.size*t.spacing <= ptx.WarpSize {
		return 0
	}
	return 8 * registers * t.threads()
}

// agree combines the members' values, and gives every member the result. The whole block must call it.
func (t team) agree(values []ptx.Value, combine func(x, y []ptx.Value) []ptx.Value) []ptx.Value {
	b, distance, end := values[0].Builder(), t.spacing, t.size*t.spacing
	for ; distance < min(end, ptx.WarpSize); distance *= 2 {
		values = combine(values, each(values, func(v ptx.Value) ptx.Value { return shuffle(v, ptx.Value.ShuffleXor, distance) }))
	}
	if distance >= end {
		return values
	}
	slot := func(thread ptx.Value, i int) ptx.Address {
		return b.Shared().Index(thread, values[i].Type.Bytes()).At(8 * i * t.threads())
	}
	b.SyncBlock() // the previous call's readers are done
	for i, v := range values {
		slot(b.ThreadID(), i).Store(v.Type, v)
	}
	b.SyncBlock()
	first := b.ThreadID().And(t.threads() - 1 - (end - distance))
	read := func(offset int) []ptx.Value {
		return each(sequence(0, len(values)), func(i int) ptx.Value {
			return slot(first, i).At(offset * values[i].Type.Bytes()).Load(values[i].Type)
		})
	}
	total := read(0)
	for offset := distance; offset < end; offset += distance {
		total = combine(total, read(offset))
	}
	return total
}

// shuffle applies an exchange between lanes, which moves 32 bits, to a value of any size.
func shuffle(v ptx.Value, exchange func(ptx.Value, any) ptx.Value, operand any) ptx.Value {
	if v.Type.Bytes() == 8 {
		low, high := v.Split(ptx.U32)
		return exchange(low, operand).Join(exchange(high, operand)).As(v.Type)
	}
	return exchange(v, operand)
}

// pairwise applies a function to each pair of two lists.
func pairwise(f func(x, y ptx.Value) ptx.Value) func(x, y []ptx.Value) []ptx.Value {
	return func(x, y []ptx.Value) []ptx.Value {
		return each(sequence(0, len(x)), func(i int) ptx.Value { return f(x[i], y[i]) })
	}
}
