package sim

import (
	"math"
	"math/bits"

	"github.com/octane/octane/internal/expr"
)

func decodeArithmetic(s *statement) {
	if len(s.types) == 0 {
		unknown()
	}
	switch t := s.types[0]; {
	case t.pair:
		unknown()
	case t.isFloat():
		s.lanewise(floatOperation(s, t))
	case t == predicate && (s.words[0] == "and" || s.words[0] == "or"):
		decodeLogic(s)
	default:
		s.lanewise(integerOperation(s, t))
	}
}

// decodeLogic lets one operand settle the result, although the other is undefined.
func decodeLogic(s *statement) {
	s.lanewise(integerOperation(s, predicate))
	run, settling := s.run, allLanes
	if s.words[0] == "or" {
		settling = 0
	}
	d, a, b, _ := s.lanewiseOperands()
	s.run = func(w *warp, active mask) {
		settled := w.defined[a]&(w.holds(a)^settling) | w.defined[b]&(w.holds(b)^settling)
		run(w, active)
		w.defined[d] |= settled & active
	}
}

var floatFunctions = map[string]func(a, b float64) float64{
	"add":   func(a, b float64) float64 { return a + b },
	"sub":   func(a, b float64) float64 { return a - b },
	"mul":   func(a, b float64) float64 { return a * b },
	"div":   func(a, b float64) float64 { return a / b },
	"min":   func(a, b float64) float64 { return min(a, b) },
	"max":   func(a, b float64) float64 { return max(a, b) },
	"neg":   func(a, _ float64) float64 { return -a },
	"abs":   func(a, _ float64) float64 { return math.Abs(a) },
	"sqrt":  func(a, _ float64) float64 { return math.Sqrt(a) },
	"rsqrt": func(a, _ float64) float64 { return 1 / math.Sqrt(a) },
	"rcp":   func(a, _ float64) float64 { return 1 / a },
	"ex2":   func(a, _ float64) float64 { return math.Exp2(a) },
	"lg2":   func(a, _ float64) float64 { return math.Log2(a) },
	"sin":   func(a, _ float64) float64 { return math.Sin(a) },
	"cos":   func(a, _ float64) float64 { return math.Cos(a) },
}

func floatOperation(s *statement, t scalar) operation {
	name := s.words[0]
	f := floatFunctions[name]
	switch {
	case s.has("sat") || s.has("relu") || s.has("rz") || s.has("rm") || s.has("rp") || f == nil && name != "fma":
		unknown()
	case name == "fma" && t == f32:
		return fusedMultiplyAdd
	case name == "fma":
		return func(a, b, c uint64) uint64 { return t.round(math.FMA(t.float(a), t.float(b), t.float(c))) }
	case (name == "min" || name == "max") && !s.has("NaN"):
		return func(a, b, _ uint64) uint64 {
			x, y := t.float(a), t.float(b)
			if math.IsNaN(x) {
				x = y
			} else if math.IsNaN(y) {
				y = x
			}
			return t.round(f(x, y))
		}
	case s.has("ftz") && t == f32:
		return func(a, b, _ uint64) uint64 { return flush(t.round(f(t.float(flush(a)), t.float(flush(b))))) }
	}
	return func(a, b, _ uint64) uint64 { return t.round(f(t.float(a), t.float(b))) }
}

// flush turns a subnormal float32 into zero.
func flush(x uint64) uint64 {
	if x&0x7f800000 == 0 {
		return x & 0x80000000
	}
	return x
}

func fusedMultiplyAdd(a, b, c uint64) uint64 {
	x, y, z := math.Float32frombits(uint32(a)), math.Float32frombits(uint32(b)), math.Float32frombits(uint32(c))
	sum := float64(x)*float64(y) + float64(z)
	// Rounding twice goes wrong only halfway between two float32 values.
	if math.Float64bits(sum)&(1<<29-1) != 1<<28 && math.Abs(sum) >= 0x1p-126 {
		return uint64(math.Float32bits(float32(sum)))
	}
	return f32.round(float64(expr.FMA32(x, y, z)))
}

// wrapping holds the operations whose result's low bits depend on the operands' low bits alone.
var wrapping = map[string]operation{
	"add":  func(a, b, _ uint64) uint64 { return a + b },
	"sub":  func(a, b, _ uint64) uint64 { return a - b },
	"mul":  func(a, b, _ uint64) uint64 { return a * b },
	"mad":  func(a, b, c uint64) uint64 { return a*b + c },
	"neg":  func(a, _, _ uint64) uint64 { return -a },
	"and":  func(a, b, _ uint64) uint64 { return a & b },
	"or":   func(a, b, _ uint64) uint64 { return a | b },
	"xor":  func(a, b, _ uint64) uint64 { return a ^ b },
	"not":  func(a, _, _ uint64) uint64 { return ^a },
	"shl":  func(a, b, _ uint64) uint64 { return a << uint32(b) },
	"prmt": permute,
	"popc": func(a, _, _ uint64) uint64 { return uint64(bits.OnesCount32(uint32(a))) },
}

func integerOperation(s *statement, t scalar) operation {
	name := s.words[0]
	switch op := wrapping[name]; {
	case s.has("sat") || s.has("hi") && name != "mul":
		unknown()
	case s.has("wide"):
		return func(a, b, c uint64) uint64 { return op(t.extend(a), t.extend(b), c) }
	case s.has("hi"):
		return t.multiplyHigh
	case op != nil:
		return op
	}
	switch name {
	case "min", "max":
		wantLess := name == "min"
		return func(a, b, _ uint64) uint64 {
			if t.less(a, b) == wantLess {
				return a
			}
			return b
		}
	case "abs":
		return func(a, _, _ uint64) uint64 { return uint64(max(int64(t.extend(a)), -int64(t.extend(a)))) }
	case "div":
		return t.divide
	case "rem":
		return func(a, b, _ uint64) uint64 { return a - b*t.divide(a, b, 0) }
	case "shr":
		if t.isSigned() {
			return func(a, b, _ uint64) uint64 { return uint64(int64(t.extend(a)) >> uint32(b)) }
		}
		return func(a, b, _ uint64) uint64 { return t.extend(a) >> uint32(b) }
	case "bfe":
		return func(a, from, length uint64) uint64 {
			return scalar{kind: t.kind, bits: uint8(length)}.extend(t.extend(a) >> from)
		}
	case "dp4a":
		return dot4(scalar{kind: t.kind, bits: 8}, scalar{kind: s.types[1].kind, bits: 8})
	}
	unknown()
	return nil
}

func (t scalar) multiplyHigh(a, b, _ uint64) uint64 {
	a, b = t.extend(a), t.extend(b)
	if t.bits < 64 {
		return a * b >> t.bits
	}
	high, _ := bits.Mul64(a, b)
	if t.isSigned() {
		high -= a>>63*b + b>>63*a
	}
	return high
}

func (t scalar) divide(a, b, _ uint64) uint64 {
	switch a, b = t.extend(a), t.extend(b); {
	case b == 0:
		return math.MaxUint64
	case t.isSigned():
		return uint64(int64(a) / int64(b))
	}
	return a / b
}

func permute(low, high, selector uint64) (result uint64) {
	source := uint64(uint32(low)) | high<<32
	for i := range 4 {
		nibble := selector >> (4 * i)
		b := uint8(source >> (nibble & 7 * 8))
		if nibble&8 != 0 {
			b = uint8(int8(b) >> 7)
		}
		result |= uint64(b) << (8 * i)
	}
	return result
}

func dot4(x, y scalar) operation {
	return func(a, b, sum uint64) uint64 {
		return sum + x.extend(a)*y.extend(b) + x.extend(a>>8)*y.extend(b>>8) + x.extend(a>>16)*y.extend(b>>16) + x.extend(a>>24)*y.extend(b>>24)
	}
}

// The outcomes of a comparison.
const (
	below = 1 << iota
	equal
	above
	unordered
)

var relations = map[string]int{
	"eq": equal, "ne": below | above, "lt": below, "le": below | equal, "gt": above, "ge": above | equal, "nan": unordered,
}

func decodeCompare(s *statement) {
	t, accepted := s.types[0], relations[s.words[1]]
	if accepted == 0 || len(s.operands) != 3 {
		unknown()
	}
	s.lanewise(func(a, b, _ uint64) uint64 { return boolean(t.compare(a, b)&accepted != 0) })
}

func (t scalar) compare(a, b uint64) int {
	if !t.isFloat() {
		return equal << boolean(t.less(b, a)) >> boolean(t.less(a, b))
	}
	switch x, y := t.float(a), t.float(b); {
	case x < y:
		return below
	case x == y:
		return equal
	case x > y:
		return above
	}
	return unordered
}
