package sim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/octane/octane/internal/cuda/driver"
)

// block is the state that a block's warps share. One serves all the blocks of a launch in turn.
type block struct {
	device  *Device
	program *program
	launch  driver.Launch
	warps   []*warp
	shared  *shared

	id        int
	early     bool // the previous kernel may still be running
	liveWarps int
	barriers  [namedBarriers + maxWarpgroups]barrier
	mbarriers map[uint64]*mbarrier
}

// run gives each warp its turn for as long as it can go on, which is the order most likely to
// show a missing barrier. Odd blocks take their warps backwards.
func (b *block) run(id int) {
	b.id, b.early, b.liveWarps, b.mbarriers = id, b.launch.Programmatic, len(b.warps), map[uint64]*mbarrier{}
	clear(b.barriers[:])
	b.shared.reset()
	order := slices.Clone(b.warps)
	if id%2 == 1 {
		slices.Reverse(order)
	}
	for _, w := range order {
		w.reset()
	}
	for b.liveWarps > 0 {
		before := b.device.clock
		for _, w := range order {
			if err := catch(w.run); err != nil {
				fail("block %d, warp %d, %v: %v", id, w.index, w.current, err)
			}
		}
		if b.device.clock == before {
			fail("block %d is in deadlock:%s", id, b.positions())
		}
	}
	for _, m := range b.mbarriers {
		if len(m.copies) > 0 {
			fail("block %d ends without waiting for a bulk copy into its shared memory", id)
		}
	}
}

func (b *block) positions() string {
	var text strings.Builder
	for _, w := range b.warps {
		for _, p := range w.paths {
			fmt.Fprintf(&text, "\n\twarp %d, lanes %#x, waits at %v", w.index, p.active, &b.program.code[p.next])
		}
	}
	for address, m := range b.mbarriers {
		if m.pending != m.arrivals || m.bytes != 0 {
			fmt.Fprintf(&text, "\n\tphase %d of the mbarrier at %d lacks %d arrivals and %d bytes", m.phase, address-sharedBase, m.pending, m.bytes)
		}
	}
	return text.String()
}

func requireAligned(address uint64, alignment int) {
	if address&uint64(alignment-1) != 0 {
		fail("address %#x is misaligned: it must be a multiple of %d", address, alignment)
	}
}

// readGlobal returns bytes of global memory. An unordered read may be moved ahead of griddepcontrol.wait.
func (b *block) readGlobal(address uint64, size int, unordered bool) []byte {
	data, writers := b.device.memory.span(address, size)
	early := b.early || unordered && b.launch.Programmatic
	for i, writer := range writers {
		if writer == nobody {
			fail("byte %d of an allocation of %d is read, but unwritten", address+uint64(i)-b.device.memory.recent.base, len(b.device.memory.recent.data))
		}
		if writer == kernel && early {
			fail("a kernel's output is read before griddepcontrol.wait, or as a constant")
		}
	}
	return data
}

// writeGlobal returns bytes of global memory for the caller to overwrite.
func (b *block) writeGlobal(address uint64, size int, defined bool) []byte {
	data, writers := b.device.memory.span(address, size)
	switch {
	case b.early:
		fail("global memory is written before griddepcontrol.wait")
	case !defined:
		fail("an undefined value is stored at offset %d: it comes from an unwritten register or unwritten shared memory, "+
			"or from a copy or product that was not awaited", address-b.device.memory.recent.base)
	}
	fill(writers, kernel)
	return data
}
