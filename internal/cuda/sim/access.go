package sim

import "encoding/binary"

var little = binary.LittleEndian

func get(data []byte, size int) uint64 {
	switch size {
	case 1:
		return uint64(data[0])
	case 2:
		return uint64(little.Uint16(data))
	case 4:
		return uint64(little.Uint32(data))
	}
	return little.Uint64(data)
}

func put(data []byte, size int, x uint64) {
	for i := range data[:size] {
		data[i] = byte(x >> (8 * i & 63))
	}
}

// space is how an instruction reaches the kind of memory that it names.
type space struct{ shared, param, unordered bool }

func (s *statement) space() space {
	return space{s.has("shared") || s.has("shared::cta"), s.has("param"), s.has("nc")}
}

func (s space) read(w *warp, at uint64, size int) (data []byte, defined bool) {
	switch {
	case s.shared:
		return w.shared.read(at, size)
	case s.param:
		return w.launch.Params[at], true
	}
	requireAligned(at, size)
	return w.readGlobal(at, size, s.unordered), true
}

func (s space) write(w *warp, at uint64, size int, defined bool) []byte {
	if s.shared {
		return w.shared.write(at, size, defined)
	}
	requireAligned(at, size)
	return w.writeGlobal(at, size, defined)
}

func decodeLoad(s *statement) {
	to, from, t, memory := s.vector(s.operands[0]), s.address(s.operands[1]), s.types[0], s.space()
	size, width := t.bytes(), widthOf(s.operands[0])
	s.run = func(w *warp, active mask) {
		var defined mask
		for lane := range active.lanes() {
			data, ok := memory.read(w, from.in(w, lane), size*len(to))
			defined |= only(lane, ok)
			for i, d := range to {
				w.values[d][lane] = t.extend(get(data[i*size:], size)) & width
			}
		}
		for _, d := range to {
			w.define(d, active, defined)
		}
		if memory.shared && defined != active && len(to) > 1 { // some elements may be defined
			for lane := range (active &^ defined).lanes() {
				for i, d := range to {
					_, ok := w.shared.read(from.in(w, lane)+uint64(i*size), size)
					w.defined[d] |= only(lane, ok)
				}
			}
		}
	}
}

func decodeStore(s *statement) {
	to, from, size, memory := s.address(s.operands[0]), s.vector(s.operands[1]), s.types[0].bytes(), s.space()
	s.run = func(w *warp, active mask) {
		for lane := range active.lanes() {
			at := to.in(w, lane)
			requireAligned(at, size*len(from))
			for i, r := range from {
				put(memory.write(w, at+uint64(i*size), size, w.defined[r].has(lane)), size, w.values[r][lane])
			}
		}
	}
}

func decodeAtomic(s *statement) {
	at, t, memory := s.address(s.operands[1]), s.types[0], s.space()
	d, x, y := s.register(s.operands[0]), s.register(s.operands[2]), s.register(s.operands[len(s.operands)-1])
	var op operation
	switch s.words = s.words[len(s.words)-2:]; {
	case s.words[0] == "cas":
		op = func(old, expected, replacement uint64) uint64 {
			if old == t.extend(expected) {
				return replacement
			}
			return old
		}
	case t.isFloat():
		op = floatOperation(s, t)
	default:
		op = integerOperation(s, t)
	}
	s.run = func(w *warp, active mask) {
		for lane := range active.lanes() {
			data, defined := memory.read(w, at.in(w, lane), t.bytes())
			old := get(data, t.bytes())
			data = memory.write(w, at.in(w, lane), t.bytes(), defined && (w.defined[x]&w.defined[y]).has(lane))
			put(data, t.bytes(), op(old, w.values[x][lane], w.values[y][lane]))
			w.values[d][lane] = old
			w.define(d, only(lane, true), only(lane, defined))
		}
	}
}

// decodePrefetch accepts any address, as hardware does.
func decodePrefetch(s *statement) { s.run = nothing }

func decodeCopy(s *statement) {
	switch {
	case s.has("commit_group"), s.has("wait_group"):
		decodeCopyGroup(s)
	case s.has("bulk"):
		decodeBulk(s)
	default:
		decodeThreadCopy(s)
	}
}

func decodeCopyGroup(s *statement) {
	act, bulk := (*queue).commit, s.has("bulk")
	if s.has("wait_group") {
		pending := number(s.operands[0])
		act = func(q *queue) { q.await(pending) }
	}
	s.run = func(w *warp, active mask) {
		queues := &w.copies
		if bulk {
			queues = &w.stores
		}
		for lane := range active.lanes() {
			act(&queues[lane])
		}
	}
}

func decodeThreadCopy(s *statement) {
	to, from, size, valid := s.address(s.operands[0]), s.address(s.operands[1]), number(s.operands[2]), s.register(s.operands[3])
	s.run = func(w *warp, active mask) {
		for lane := range active.lanes() {
			var data [chunkBytes]byte
			target, source, count := to.in(w, lane), from.in(w, lane), int(w.known(valid, active)[lane])
			if count > size {
				fail("%d bytes of a copy of %d are valid", count, size)
			}
			requireAligned(source, size)
			if count > 0 {
				w.device.memory.span(source, size) // the hardware reads the whole piece, and then masks it
			}
			copy(data[:], w.readGlobal(source, count, false))
			w.shared.write(target, size, false)
			g := &w.copies[lane].open
			g.finish = append(g.finish, func() { copy(w.shared.write(target, size, true), data[:]) })
		}
	}
}
