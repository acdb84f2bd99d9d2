package sim

import (
	"slices"
	"strings"
)

// bulkAlignment is what a tensor's box is aligned to in shared memory.
const bulkAlignment = 128

func decodeBulk(s *statement) {
	var start func(w *warp, lane int)
	switch {
	case s.has("prefetch"):
		start = decodeTensorPrefetch(s)
	case !s.has("tensor"):
		start = decodeBulkLoad(s)
	case s.has("bulk_group"):
		start = decodeTensorStore(s)
	default:
		start = decodeTensorLoad(s)
	}
	s.run = func(w *warp, active mask) {
		for lane := range active.lanes() {
			start(w, lane)
		}
	}
}

// decodeTensorPrefetch checks the operands, and moves nothing.
func decodeTensorPrefetch(s *statement) func(*warp, int) {
	locate := s.box(s.operands[0], s.operands[1:])
	return func(w *warp, lane int) { locate(w, lane) }
}

func decodeBulkLoad(s *statement) func(*warp, int) {
	to, from, size, done := s.address(s.operands[0]), s.address(s.operands[1]), s.register(s.operands[2]), s.address(s.operands[3])
	return func(w *warp, lane int) {
		at, bytes := from.in(w, lane), int(w.known(size, only(lane, true))[lane])
		if requireAligned(at, chunkBytes); bytes%chunkBytes != 0 {
			fail("a bulk copy of %d bytes is not a multiple of %d", bytes, chunkBytes)
		}
		w.startLoad(to.in(w, lane), 0, slices.Clone(w.readGlobal(at, bytes, false)), done.in(w, lane))
	}
}

func decodeTensorLoad(s *statement) func(*warp, int) {
	to, locate, done := s.address(s.operands[0]), s.box(s.operands[1], s.operands[3:]), s.address(s.operands[2])
	return func(w *warp, lane int) {
		requireAligned(to.in(w, lane), bulkAlignment)
		b := locate(w, lane)
		var data []byte
		for row := range b.rows() {
			data = append(data, make([]byte, b.rowBytes)...)
			copy(data[len(data)-b.rowBytes+row.skipped:], w.readGlobal(row.address, row.bytes, false))
		}
		w.startLoad(to.in(w, lane), b.Swizzle, data, done.in(w, lane))
	}
}

func decodeTensorStore(s *statement) func(*warp, int) {
	locate, from := s.box(s.operands[0], nil), s.address(s.operands[1])
	return func(w *warp, lane int) {
		at, b := from.in(w, lane), locate(w, lane)
		requireAligned(at, bulkAlignment)
		for _, x := range b.start {
			if x < 0 {
				fail("a bulk store starts at the negative coordinates %v", b.start)
			}
		}
		for row := range b.rows() {
			w.startStore(row.address, at, row.bytes, b.Swizzle, lane)
			at += uint64(b.rowBytes)
		}
	}
}

// startLoad makes shared memory undefined until a thread waits for the mbarrier.
func (w *warp) startLoad(to uint64, width int, data []byte, done uint64) {
	m := w.mbarrier(done)
	for i := 0; i < len(data); i += chunkBytes {
		w.shared.writeAsync(swizzle(to+uint64(i), width), false)
	}
	m.copies = append(m.copies, func() {
		for i := 0; i < len(data); i += chunkBytes {
			copy(w.shared.writeAsync(swizzle(to+uint64(i), width), true), data[i:])
		}
		m.count(0, len(data))
	})
}

func (w *warp) startStore(to, from uint64, size, width, lane int) {
	for i := 0; i < size; i += chunkBytes {
		data, defined := w.shared.readAsync(swizzle(from+uint64(i), width), &w.stores[lane].open)
		copy(w.writeGlobal(to+uint64(i), min(chunkBytes, size-i), defined), data)
	}
}

// box decodes a tensor map with its coordinates, and the im2col offsets among the further operands.
func (s *statement) box(place string, further []string) func(w *warp, lane int) *box {
	parts := split(strings.Trim(place, "[]"))
	tensorMap, coordinates := s.register(parts[0]), s.vector(parts[1])
	var offsets []register
	if s.has("im2col") {
		offsets = s.vector(further[0])
	}
	return func(w *warp, lane int) *box {
		read := func(registers ...register) (values []int) {
			for _, r := range registers {
				values = append(values, int(int32(w.known(r, only(lane, true))[lane])))
			}
			return values
		}
		return newBox(w.device.tensorMap(w.launch.Params[read(tensorMap)[0]]), read(coordinates...), read(offsets...))
	}
}
