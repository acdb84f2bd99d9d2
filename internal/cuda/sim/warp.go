package sim

import (
	"iter"
	"math"
	"math/bits"
	"slices"
)

const (
	warpSize = 32
	allLanes = mask(math.MaxUint32)
	// maxBranches is how many jumps a warp may make before it is taken to loop for ever.
	maxBranches = 1 << 22
)

// lanes is a register's contents, zero-extended.
type lanes [warpSize]uint64

// mask is a set of lanes.
type mask uint32

func (m mask) has(lane int) bool { return m>>(lane&(warpSize-1))&1 != 0 }

func (m mask) lanes() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := m; rest != 0; rest &= rest - 1 {
			if !yield(bits.TrailingZeros32(uint32(rest)) & (warpSize - 1)) {
				return
			}
		}
	}
}

// only is the set that holds the lane if the condition does.
func only(lane int, condition bool) mask {
	if condition {
		return 1 << (lane & (warpSize - 1))
	}
	return 0
}

// path is the lanes that will run the same instruction next.
type path struct {
	next   int
	active mask
}

type warp struct {
	*block
	index   int
	values  []lanes
	defined []mask

	paths    []path // in program order
	live     mask
	current  *instruction
	branches int
	awaited  *barrier // which the warp has arrived at, in this generation
	ticket   int

	copies, stores [warpSize]queue
	products       queue
	accumulators   map[register]*accumulator
}

func newWarp(b *block, index int, values []lanes) *warp {
	w := &warp{block: b, index: index, values: values, defined: make([]mask, len(values))}
	for value, r := range b.program.constants {
		for lane := range warpSize {
			values[r][lane] = value
		}
	}
	return w
}

func (w *warp) reset() {
	live := allLanes >> max(0, (w.index+1)*warpSize-w.launch.Block)
	*w = warp{block: w.block, index: w.index, values: w.values, defined: w.defined, live: live, paths: append(w.paths[:0], path{0, live})}
	clear(w.defined)
	for _, r := range w.program.constants {
		w.defined[r] = allLanes
	}
}

// define records which of the active lanes of r now hold a defined value.
func (w *warp) define(r register, active, defined mask) {
	w.defined[r] = w.defined[r]&^active | defined&active
}

// known returns a register that decides what the active lanes do.
func (w *warp) known(r register, active mask) *lanes {
	if missing := active &^ w.defined[r]; missing != 0 {
		fail("an address or a condition is undefined in lanes %#x", missing)
	}
	return &w.values[r]
}

// uniform returns a register in which the active lanes must agree.
func (w *warp) uniform(r register, active mask) uint64 {
	values := w.known(r, active)
	first := values[bits.TrailingZeros32(uint32(active))]
	for lane := range active.lanes() {
		if values[lane] != first {
			fail("the lanes disagree about an operand")
		}
	}
	return first
}

// holds returns the lanes in which a predicate is true.
func (w *warp) holds(r register) (set mask) {
	for lane, value := range &w.values[r] {
		set |= mask(value&1) << (lane & (warpSize - 1))
	}
	return set
}

// run goes on until every path is blocked. The earliest path goes first, so that paths meet again.
func (w *warp) run() {
	for i := 0; i < len(w.paths); i++ {
		if w.advance(i) {
			i = -1
		}
	}
}

// advance runs a path until it branches, meets the next one or is blocked, and reports whether it moved.
func (w *warp) advance(i int) bool {
	p, meeting := w.paths[i], len(w.program.code)
	if i+1 < len(w.paths) {
		meeting = w.paths[i+1].next
	}
	start, leaving := p.next, mask(0)
	for ; p.next < meeting && leaving == 0; p.next++ {
		in := &w.program.code[p.next]
		w.current = in
		if in.collective && p.active != w.live {
			break
		}
		active := w.guarded(in, p.active)
		if active == 0 {
			continue
		}
		if in.ready != nil && !in.ready(w, active) {
			break
		}
		if in.run == nil {
			leaving = active
		} else {
			in.run(w, active)
		}
	}
	if p.next == start {
		return false
	}
	w.device.clock += p.next - start
	w.paths = slices.Delete(w.paths, i, i+1)
	w.join(path{p.next, p.active &^ leaving})
	if leaving != 0 {
		w.jump(leaving)
	}
	return true
}

func (w *warp) guarded(in *instruction, active mask) mask {
	if in.guard == none {
		return active
	}
	w.known(in.guard, active)
	chosen := active & w.holds(in.guard)
	if in.negated {
		chosen ^= active
	}
	if in.collective && chosen != 0 && chosen != active {
		fail("only lanes %#x run an instruction that needs the whole warp", chosen)
	}
	return chosen
}

// jump follows the current instruction, a branch or a return.
func (w *warp) jump(active mask) {
	if w.branches++; w.branches > maxBranches {
		fail("the kernel does not end")
	}
	if target := w.current.target; target != nil {
		w.join(path{*target, active})
		return
	}
	for lane := range active.lanes() {
		q := &w.stores[lane]
		if q.open.held != nil || slices.ContainsFunc(q.committed, func(g group) bool { return g.held != nil }) {
			fail("a thread ends while its bulk store still reads shared memory")
		}
	}
	if w.live &^= active; w.live == 0 {
		w.liveWarps--
	}
}

func (w *warp) join(p path) {
	i, found := slices.BinarySearchFunc(w.paths, p.next, func(other path, next int) int { return other.next - next })
	if found {
		w.paths[i].active |= p.active
	} else if p.active != 0 {
		w.paths = slices.Insert(w.paths, i, p)
	}
}
