package general

import (
	"math/bits"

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

// instructions is roughly the number that it takes to agree on a register.
func (t team) instructions() int { return 3*bits.Len(uint(t.size-1)) + min(t.sharedBytes(1), 6) }

// agree combines the members' values, and gives every member the result. The whole block must call it.
func (t team) agree(values []ptx.Value, combine func(x, y []ptx.Value) []ptx.Value) []ptx.Value {
	return t.gather(values, combine, func() {})
}

// gather is agree. It calls leave after the last barrier, from where on a warp needs no other.
func (t team) gather(values []ptx.Value, combine func(x, y []ptx.Value) []ptx.Value, leave func()) []ptx.Value {
	b, end := values[0].Builder(), t.size*t.spacing
	values = t.agreeInWarp(values, min(end, ptx.WarpSize), combine)
	if end <= ptx.WarpSize {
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
	leave()
	// The members in a warp share out the team's warps, and then agree again.
	warps := end / ptx.WarpSize
	readers := min(ptx.WarpSize/t.spacing, warps)
	reader, _ := b.Lane().DivMod(t.spacing)
	first := reader.And(readers-1).MulAdd(ptx.WarpSize, b.ThreadID().And(t.threads()-1-(end-ptx.WarpSize)))
	read := func(warp int) []ptx.Value {
		return each(sequence(0, len(values)), func(i int) ptx.Value {
			return slot(first, i).At(warp * ptx.WarpSize * values[i].Type.Bytes()).Load(values[i].Type)
		})
	}
	total := read(0)
	for warp := readers; warp < warps; warp += readers {
		total = combine(total, read(warp))
	}
	return t.agreeInWarp(total, readers*t.spacing, combine)
}

func (t team) agreeInWarp(values []ptx.Value, lanes int, combine func(x, y []ptx.Value) []ptx.Value) []ptx.Value {
	for distance := t.spacing; distance < lanes; distance *= 2 {
		values = combine(values, each(values, func(v ptx.Value) ptx.Value { return shuffle(v, ptx.Value.ShuffleXor, distance) }))
	}
	return values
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
