package sim

const (
	namedBarriers = 16
	maxWarpgroups = 8
	warpgroupSize = 4 // in warps
)

// barrier counts warps.
type barrier struct{ arrived, expected, generation int }

// arrive counts a warp in. Expecting zero means every warp that has not ended.
func (b *barrier) arrive(w *warp, expected int) {
	if b.arrived > 0 && b.expected != expected {
		fail("warps disagree about how many threads a barrier waits for")
	}
	b.arrived, b.expected = b.arrived+1, expected
	b.settle(w)
}

func (b *barrier) settle(w *warp) {
	if b.arrived > 0 && (b.arrived == b.expected || b.expected == 0 && b.arrived == w.liveWarps) {
		b.arrived = 0
		b.generation++
	}
}

// pass arrives at the barrier unless the warp already has, and reports whether it has opened since.
func (w *warp) pass(b *barrier, expected int) bool {
	if w.awaited == nil {
		w.awaited, w.ticket = b, b.generation
		b.arrive(w, expected)
	}
	if b.settle(w); b.generation == w.ticket {
		return false
	}
	w.awaited = nil
	return true
}

func nothing(*warp, mask) {}

func decodeBarrier(s *statement) {
	if s.collective, s.run = true, nothing; s.has("warp") {
		return
	}
	id, threads := s.register(s.operands[0]), 0
	if len(s.operands) > 1 {
		threads = number(s.operands[1])
	}
	named := func(w *warp, active mask) *barrier {
		i := w.uniform(id, active)
		if i >= namedBarriers || threads%warpSize != 0 {
			fail("there is no barrier %d for %d threads", i, threads)
		}
		return &w.barriers[i]
	}
	switch s.words[1] {
	case "arrive":
		s.run = func(w *warp, active mask) { named(w, active).arrive(w, threads/warpSize) }
	case "sync":
		s.ready = func(w *warp, active mask) bool { return w.pass(named(w, active), threads/warpSize) }
	default:
		unknown()
	}
}

// mbarrier counts threads and bytes.
type mbarrier struct {
	arrivals, pending, bytes, phase int
	copies                          []func() // they land only when a thread waits for them
}

func (m *mbarrier) count(arrivals, bytes int) {
	const maxBytes = 1<<20 - 1
	m.pending -= arrivals
	m.bytes -= bytes
	switch {
	case m.pending < 0 || m.bytes > maxBytes:
		fail("an mbarrier gets too many arrivals, or expects too many bytes")
	case m.pending == 0 && m.bytes == 0:
		m.pending = m.arrivals
		m.phase++
	}
}

func (m *mbarrier) completed(parity uint64) bool {
	for ; uint64(m.phase&1) == parity && m.pending == 0 && len(m.copies) > 0; m.copies = m.copies[1:] {
		m.copies[0]()
	}
	return uint64(m.phase&1) != parity
}

func (b *block) mbarrier(at uint64) *mbarrier {
	m := b.mbarriers[at]
	if _, overwritten := b.shared.read(at, 1); m == nil || overwritten {
		fail("the mbarrier at offset %d is not initialised, or was overwritten", at-sharedBase)
	}
	return m
}

func decodeMbarrier(s *statement) {
	switch s.words[1] {
	case "init":
		at, arrivals := s.address(s.operands[0]), number(s.operands[1])
		s.run = func(w *warp, active mask) {
			for lane := range active.lanes() {
				w.shared.write(at.in(w, lane), 8, false)
				w.mbarriers[at.in(w, lane)] = &mbarrier{arrivals: arrivals, pending: arrivals}
			}
		}
	case "arrive":
		at, bytes := s.address(s.operands[1]), s.constant(0)
		if s.has("expect_tx") {
			bytes = s.register(s.operands[2])
		}
		s.run = func(w *warp, active mask) {
			for lane := range active.lanes() {
				w.mbarrier(at.in(w, lane)).count(1, -int(w.known(bytes, active)[lane]))
			}
		}
	case "try_wait": // it blocks, so it never fails
		at, parity := s.address(s.operands[1]), s.register(s.operands[2])
		s.ready = func(w *warp, active mask) bool {
			for lane := range active.lanes() {
				if !w.mbarrier(at.in(w, lane)).completed(w.known(parity, active)[lane] & 1) {
					return false
				}
			}
			return true
		}
		s.operands = []string{s.operands[0], "1"}
		decodeMove(s)
	default:
		unknown()
	}
}

func decodeFence(s *statement) {
	if !s.has("proxy") {
		unknown()
	}
	s.run = func(w *warp, _ mask) { w.shared.fences++ }
}

func decodeDependency(s *statement) {
	if s.run = nothing; s.has("wait") {
		s.run = func(w *warp, _ mask) { w.early = false }
	}
}

func decodeShuffle(s *statement) {
	d, a, b, _ := s.lanewiseOperands()
	butterfly := s.has("bfly")
	if !butterfly && !s.has("idx") {
		unknown()
	}
	s.collective = true
	s.run = func(w *warp, active mask) {
		values, defined := w.values[a], mask(0)
		for lane := range active.lanes() {
			source := int(w.values[b][lane] % warpSize)
			if butterfly {
				source ^= lane
			}
			w.values[d][lane] = values[source]
			defined |= only(lane, (w.defined[a] & active).has(source))
		}
		w.define(d, active, defined&w.defined[b])
	}
}

func decodeBallot(s *statement) {
	d, a, _, _ := s.lanewiseOperands()
	if !s.has("ballot") {
		unknown()
	}
	s.collective = true
	s.run = func(w *warp, active mask) {
		var votes mask
		for lane := range active.lanes() {
			votes |= only(lane, w.values[a][lane] != 0)
		}
		for lane := range active.lanes() {
			w.values[d][lane] = uint64(votes)
		}
		if w.define(d, active, 0); w.defined[a]&active == active {
			w.define(d, active, allLanes)
		}
	}
}

func decodeElect(s *statement) {
	d := s.register(s.operands[0][len("_|"):])
	s.collective = true
	s.run = func(w *warp, active mask) {
		for lane := range active.lanes() {
			w.values[d][lane] = boolean((active & -active).has(lane))
		}
		w.define(d, active, allLanes)
	}
}
