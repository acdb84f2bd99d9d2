package pass

import (
	"cmp"
	"slices"

	"github.com/octane/octane/internal/graph"
)

// symbol is a dimension that only a run settles: a quotient, or else an axis of the first tensor that was seen to have it.
type symbol struct {
	id       int
	origin   *graph.Value
	axis     int
	covers   []size // sizes that were broadcast to this one
	caps     *size  // unless nil, this is the lesser of that size and a constant above one
	quotient *quotient
}

// quotient is (of + offset) / stride in integers, which is what a sliding window makes of a dimension.
type quotient struct {
	of             size
	offset, stride int
}

// size is a number times a product of symbols, in the order of their ids.
type size struct {
	factor  int
	symbols []*symbol
}

func fixed(n int) size { return size{factor: n} }

func (s size) isFixed() bool { return len(s.symbols) == 0 }

func (s size) is(n int) bool { return s.isFixed() && s.factor == n }

func (s size) equal(other size) bool {
	return s.factor == other.factor && slices.Equal(s.symbols, other.symbols)
}

func (s size) times(other size) size {
	if s.is(0) || other.is(0) {
		return fixed(0)
	}
	symbols := slices.Concat(s.symbols, other.symbols)
	slices.SortFunc(symbols, func(a, b *symbol) int { return cmp.Compare(a.id, b.id) })
	return size{s.factor * other.factor, symbols}
}

// over divides, if that is exact whatever the symbols stand for.
func (s size) over(divisor size) (size, bool) {
	if divisor.factor <= 0 || s.factor%divisor.factor != 0 {
		return size{}, false
	}
	rest := slices.Clone(s.symbols)
	for _, sym := range divisor.symbols {
		at := slices.Index(rest, sym)
		if at < 0 {
			return size{}, false
		}
		rest = slices.Delete(rest, at, at+1)
	}
	return size{s.factor / divisor.factor, rest}, true
}

// covers reports whether broadcasting s against other is certain to give s.
func (s size) covers(other size) bool {
	if sym := other.symbol(); sym != nil && sym.caps != nil && s.covers(*sym.caps) {
		return true
	}
	return other.is(1) || s.equal(other) || s.symbol() != nil && slices.ContainsFunc(s.symbol().covers, other.equal)
}

// natural reports whether s is certain not to be negative.
func (s size) natural() bool {
	return s.factor >= 0 && !slices.ContainsFunc(s.symbols, func(sym *symbol) bool {
		return sym.quotient != nil && (sym.quotient.offset < 0 || !sym.quotient.of.natural())
	})
}

// symbol is the one that s consists of, or nil.
func (s size) symbol() *symbol {
	if s.factor != 1 || len(s.symbols) != 1 {
		return nil
	}
	return s.symbols[0]
}

func product(sizes []size) size {
	total := fixed(1)
	for _, s := range sizes {
		total = total.times(s)
	}
	return total
}

func sameSizes(a, b []size) bool { return slices.EqualFunc(a, b, size.equal) }
