package sim

import (
	"fmt"
	"math"
	"strings"
)

func requireWholeWarp(active mask) {
	if active != allLanes {
		fail("a matrix instruction needs all 32 lanes, and has %#x", active)
	}
}

func decodeLoadMatrices(s *statement) {
	to, from, transposed := s.vector(s.operands[0]), s.address(s.operands[1]), s.has("trans")
	s.collective = true
	s.run = func(w *warp, active mask) {
		requireWholeWarp(active)
		for i, d := range to {
			var rows [8][]byte
			var defined [8]bool
			for r := range rows {
				rows[r], defined[r] = w.shared.read(from.in(w, 8*i+r), chunkBytes)
			}
			w.defined[d] = 0
			for lane := range warpSize {
				g, q := lane/4, lane%4
				if transposed {
					w.values[d][lane] = get(rows[2*q][2*g:], 2) | get(rows[2*q+1][2*g:], 2)<<16
					w.defined[d] |= only(lane, defined[2*q] && defined[2*q+1])
				} else {
					w.values[d][lane] = get(rows[g][4*q:], 4)
					w.defined[d] |= only(lane, defined[g])
				}
			}
		}
	}
}

// line is a row of A or a column of B. Float32 holds the sum of 32 products of bytes exactly.
type line struct {
	elements  [32]float32
	undefined bool
}

// set decodes the word at a position in the line.
func (l *line) set(t scalar, position int, word uint64) {
	if t.isFloat() {
		l.elements[2*position], l.elements[2*position+1] = float32(t.float(word)), float32(t.float(word>>16))
		return
	}
	for i := range 4 {
		l.elements[4*position+i] = float32(int32(t.extend(word >> (8 * i))))
	}
}

// product is a warp's share of a tensor-core instruction.
type product struct {
	m, n, k   int
	sum, a, b scalar
	sums      []register
}

func (s *statement) product() product {
	p := product{sum: s.types[0], a: s.types[1], b: s.types[2], sums: s.vector(s.operands[0])}
	for _, word := range s.words {
		if strings.Contains(word, "k") {
			_, _ = fmt.Sscanf(word, "m%dn%dk%d", &p.m, &p.n, &p.k) // a failure leaves zeros, which are refused below
		}
	}
	p.m = min(p.m, 16)
	if p.m == 0 || len(p.sums)*warpSize != p.m*p.n || p.sum.bits != 32 || p.a.bits > 16 || p.k*p.a.bytes() > 2*chunkBytes {
		unknown()
	}
	s.collective = true
	return p
}

// fragment gathers lines from registers. Each register holds 16 bytes of eight lines; the lines vary first.
func (w *warp) fragment(lines []line, t scalar, registers []register) {
	for i, r := range registers {
		groups := len(lines) / 8
		for lane, word := range &w.values[r] {
			l := &lines[i%groups*8+lane/4]
			l.set(t, i/groups*4+lane%4, word)
			l.undefined = l.undefined || !w.defined[r].has(lane)
		}
	}
}

// add adds to one of the registers of sums its share of the product, and returns the lanes where that is defined.
func (p *product) add(sums *lanes, index int, a, b []line) (defined mask) {
	for lane := range sums {
		x, y := &a[lane/4+index&2*4], &b[index/4*8+lane%4*2+index&1]
		var s0, s1, s2, s3 float32
		for k := 0; k < p.k && k <= len(x.elements)-4; k += 4 {
			s0 += x.elements[k] * y.elements[k]
			s1 += x.elements[k+1] * y.elements[k+1]
			s2 += x.elements[k+2] * y.elements[k+2]
			s3 += x.elements[k+3] * y.elements[k+3]
		}
		if dot := s0 + s1 + s2 + s3; p.sum.isFloat() {
			sums[lane] = uint64(math.Float32bits(math.Float32frombits(uint32(sums[lane])) + dot))
		} else {
			sums[lane] = uint64(uint32(sums[lane]) + uint32(int32(dot)))
		}
		defined |= only(lane, !x.undefined && !y.undefined)
	}
	return defined
}

func decodeWarpProduct(s *statement) {
	p := s.product()
	left, right, addends := s.vector(s.operands[1]), s.vector(s.operands[2]), s.vector(s.operands[3])
	if words := p.k * p.a.bytes() / 4; len(left)*warpSize != p.m*words || len(right)*warpSize != p.n*words {
		fail("the fragments do not fit the shape")
	}
	s.run = func(w *warp, active mask) {
		requireWholeWarp(active)
		var a, b [16]line
		w.fragment(a[:p.m], p.a, left)
		w.fragment(b[:p.n], p.b, right)
		for i, d := range p.sums {
			w.values[d] = w.values[addends[i]]
			w.defined[d] = w.defined[addends[i]] & p.add(&w.values[d], i, a[:], b[:])
		}
	}
}
