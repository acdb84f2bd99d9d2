package sim

// accumulator is a register that warpgroup products are writing. It reads as undefined until the last is awaited.
type accumulator struct {
	products int
	defined  mask
}

func decodeWarpgroup(s *statement) {
	s.collective = true
	switch s.words[1] {
	case "fence":
		s.run = func(w *warp, _ mask) {
			if w.accumulators == nil {
				w.accumulators = map[register]*accumulator{}
			}
		}
	case "commit_group":
		s.run = func(w *warp, _ mask) { w.products.commit() }
	case "wait_group": // the warps' products end together
		pending := number(s.operands[0])
		s.run = nothing
		s.ready = func(w *warp, _ mask) bool {
			w.products.await(pending)
			return w.pass(&w.barriers[namedBarriers+w.index/warpgroupSize], warpgroupSize)
		}
	default:
		decodeWarpgroupProduct(s)
	}
}

func decodeWarpgroupProduct(s *statement) {
	p := s.product()
	left, right, accumulate := s.vector(s.operands[1]), s.register(s.operands[2]), s.register(s.operands[3])
	options, across := s.operands[4:], false
	for i, option := range options { // the operands' signs, then their transpositions
		if i == len(options)-1 {
			across = number(option) == 1
		} else if number(option) != int(boolean(i < 2)) {
			unknown()
		}
	}
	s.run = func(w *warp, active mask) {
		if requireWholeWarp(active); w.accumulators == nil {
			fail("no wgmma.fence precedes the product")
		}
		var a [16]line
		var b [256]line
		if len(left) > 1 {
			w.fragment(a[:], p.a, left)
		} else {
			w.described(a[:], p.a, w.uniform(left[0], active), w.index%warpgroupSize*len(a))
		}
		if across {
			w.describedAcross(b[:p.n], p.b, w.uniform(right, active))
		} else {
			w.described(b[:p.n], p.b, w.uniform(right, active), 0)
		}
		overwrite := w.uniform(accumulate, active) == 0
		for i, d := range p.sums {
			sum := w.acquire(d)
			if overwrite {
				w.values[d], sum.defined = lanes{}, allLanes
			}
			sum.defined &= p.add(&w.values[d], i, a[:], b[:])
		}
		w.products.open.finish = append(w.products.open.finish, func() { w.release(p.sums) })
	}
}

func (w *warp) acquire(r register) *accumulator {
	sum := w.accumulators[r]
	if sum == nil {
		sum = new(accumulator)
		w.accumulators[r] = sum
	}
	if sum.products == 0 {
		sum.defined, w.defined[r] = w.defined[r], 0
	}
	sum.products++
	return sum
}

func (w *warp) release(registers []register) {
	for _, r := range registers {
		if w.defined[r] != 0 {
			fail("an accumulator was written while a product was under way")
		}
		sum := w.accumulators[r]
		if sum.products--; sum.products == 0 {
			w.defined[r] = sum.defined
		}
	}
}

// described gathers lines, from the given one on, of the matrix in shared memory that a descriptor locates.
func (w *warp) described(lines []line, t scalar, descriptor uint64, first int) {
	start, pieceStride, groupStride, width := decodeDescriptor(descriptor)
	lineStride := uint64(chunkBytes)
	if width != 0 {
		pieceStride, lineStride = chunkBytes, uint64(width)
	}
	for i := range lines {
		l, n := &lines[i], uint64(first+i)
		for piece := range 2 {
			at := start + n/8*groupStride + n%8*lineStride + uint64(piece)*pieceStride
			data, defined := w.shared.readAsync(swizzle(at, width), &w.products.open)
			l.undefined = l.undefined || !defined
			for word := range 4 {
				l.set(t, 4*piece+word, get(data[4*word:], 4))
			}
		}
	}
}

// describedAcross is described for a float16 matrix whose lines are the columns of swizzled rows.
func (w *warp) describedAcross(lines []line, t scalar, descriptor uint64) {
	start, _, groupStride, width := decodeDescriptor(descriptor)
	if 2*len(lines) > width {
		fail("a transposed matrix that is wider than its swizzle is not simulated")
	}
	for k := range uint64(16) {
		for first := 0; first < len(lines); first += chunkBytes / 2 {
			data, defined := w.shared.readAsync(swizzle(start+k/8*groupStride+k%8*uint64(width)+2*uint64(first), width), &w.products.open)
			for i := range chunkBytes / 2 {
				l := &lines[first+i]
				l.elements[k], l.undefined = float32(t.float(get(data[2*i:], 2))), l.undefined || !defined
			}
		}
	}
}

func decodeDescriptor(descriptor uint64) (start, pieceStride, groupStride uint64, swizzleWidth int) {
	if descriptor>>49&7 != 0 {
		fail("base offsets are not simulated")
	}
	field := func(bit int) uint64 { return descriptor >> bit & 0x3fff * chunkBytes }
	return field(0), field(16), field(32), [...]int{0, 128, 64, 32}[descriptor>>62]
}
