package sim

import "slices"

// cluster is the blocks that run together. One serves all the clusters of a launch in turn.
type cluster struct {
	blocks  []*block
	barrier barrier
}

// run gives each warp its turn for as long as it can go on, which is the order most likely to
// show a missing barrier. Odd clusters take their warps backwards.
func (c *cluster) run(id int) {
	var order []*warp
	for rank, b := range c.blocks {
		b.reset(id*len(c.blocks) + rank)
		order = append(order, b.warps...)
	}
	if id%2 == 1 {
		slices.Reverse(order)
	}
	running := func(b *block) bool { return b.liveWarps > 0 }
	for clock := &c.blocks[0].device.clock; slices.ContainsFunc(c.blocks, running); {
		before := *clock
		for _, w := range order {
			if err := catch(w.run); err != nil {
				fail("block %d, warp %d, %v: %v", w.id, w.index, w.current, err)
			}
		}
		if *clock == before {
			b := c.blocks[slices.IndexFunc(c.blocks, running)]
			fail("block %d is in deadlock:%s", b.id, b.positions())
		}
	}
	for _, b := range c.blocks {
		b.checkEnd()
	}
}

// decodeClusterBarrier counts a warp in only when it waits, which is as late as it may arrive.
func decodeClusterBarrier(s *statement) {
	if !s.has("cluster") {
		unknown()
	}
	if s.collective, s.run = true, nothing; s.has("wait") {
		s.ready = func(w *warp, _ mask) bool { return w.pass(&w.cluster.barrier, len(w.cluster.blocks)*len(w.warps)) }
	}
}

// An address in another block has that block's rank, plus one, from this bit up.
const rankShift = 24

func decodeMapAddress(s *statement) {
	s.lanewise(func(address, rank, _ uint64) uint64 { return address | (rank+1)<<rankShift })
}

func (c *cluster) locate(address uint64) (*block, uint64) {
	rank := int(address>>rankShift) - 1
	if rank < 0 || rank >= len(c.blocks) || c.blocks[rank].liveWarps == 0 {
		fail("address %#x is in no running block of the cluster", address)
	}
	return c.blocks[rank], address & (1<<rankShift - 1)
}

// decodeSend spoils the target at once, and fills it only when a thread waits for it.
func decodeSend(s *statement) {
	to, from, done := s.address(s.operands[0]), s.vector(s.operands[1]), s.address(s.operands[2])
	size := s.types[0].bytes()
	s.run = func(w *warp, active mask) {
		for lane := range active.lanes() {
			target, at := w.cluster.locate(to.in(w, lane))
			owner, barrierAt := w.cluster.locate(done.in(w, lane))
			if owner != target {
				fail("the data and their barrier are in different blocks")
			}
			m, data, defined := target.mbarrier(barrierAt), make([]byte, size*len(from)), true
			for i, r := range from {
				put(data[i*size:], size, w.values[r][lane])
				defined = defined && w.defined[r].has(lane)
			}
			target.shared.write(at, len(data), false)
			m.copies = append(m.copies, func() {
				copy(target.shared.write(at, len(data), defined), data)
				m.count(0, len(data))
			})
		}
	}
}
