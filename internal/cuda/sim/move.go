package sim

import "math"

var specialRegisters = map[string]func(w *warp, lane int) int{
	"%tid.x":          func(w *warp, lane int) int { return w.index*warpSize + lane },
	"%ctaid.x":        func(w *warp, _ int) int { return w.id },
	"%nctaid.x":       func(w *warp, _ int) int { return w.launch.Grid },
	"%globaltimer_lo": func(w *warp, _ int) int { return w.device.clock },
}

func decodeMove(s *statement) {
	switch to, from := s.operands[0], s.operands[1]; {
	case specialRegisters[from] != nil:
		d, read := s.register(to), specialRegisters[from]
		s.run = func(w *warp, active mask) {
			for lane := range active.lanes() {
				w.values[d][lane] = uint64(uint32(read(w, lane)))
			}
			w.define(d, active, allLanes)
		}
	case to[0] == '{':
		halves, source, half := s.vector(to), s.register(from), s.types[0].bits/2
		s.run = func(w *warp, active mask) {
			for i, d := range halves {
				for lane := range active.lanes() {
					w.values[d][lane] = w.values[source][lane] >> (uint8(i) * half) & (1<<half - 1)
				}
				w.define(d, active, w.defined[source])
			}
		}
	case from[0] == '{':
		half := s.types[0].bits / 2
		s.operands = append([]string{to}, split(from[1:len(from)-1])...)
		s.lanewise(func(low, high, _ uint64) uint64 { return low | high<<half })
	default:
		s.lanewise(func(a, _, _ uint64) uint64 { return a })
	}
}

func decodeSelect(s *statement) {
	d, yes, no, condition := s.lanewiseOperands()
	width := widthOf(s.operands[0])
	s.run = func(w *warp, active mask) {
		holds := w.holds(condition)
		for lane := range active.lanes() {
			chosen := no
			if holds.has(lane) {
				chosen = yes
			}
			w.values[d][lane] = w.values[chosen][lane] & width
		}
		w.define(d, active, w.defined[condition]&(w.defined[yes]&holds|w.defined[no]&^holds))
	}
}

var wholeRoundings = map[string]func(float64) float64{"rni": math.RoundToEven, "rzi": math.Trunc, "rmi": math.Floor, "rpi": math.Ceil}

func decodeConvert(s *statement) {
	to, from, whole := s.types[0], s.types[1], wholeRoundings[s.words[1]]
	switch {
	case s.has("pack"):
		least, greatest := to.limits()
		saturate := func(x uint64) uint64 { return uint64(uint8(min(max(int64(int32(x)), least), int64(greatest)))) }
		s.lanewise(func(a, b, c uint64) uint64 { return c<<16 | saturate(a)<<8 | saturate(b) })
	case s.has("sat") || s.has("relu") || s.has("ftz") || len(s.types) != 2:
		unknown()
	case to.pair:
		s.lanewise(func(high, low, _ uint64) uint64 { return to.round(from.float(high))<<16 | to.round(from.float(low)) })
	case from.isFloat() && !to.isFloat():
		s.lanewise(func(a, _, _ uint64) uint64 { return to.saturate(whole(from.float(a)), from) })
	case whole != nil:
		s.lanewise(func(a, _, _ uint64) uint64 { return to.round(whole(from.float(a))) })
	case from.isFloat():
		s.lanewise(func(a, _, _ uint64) uint64 { return to.round(from.float(a)) })
	case to.isFloat():
		s.lanewise(func(a, _, _ uint64) uint64 {
			if from.isSigned() {
				return integerToFloat(to, int64(from.extend(a)))
			}
			return integerToFloat(to, from.extend(a))
		})
	default:
		s.lanewise(func(a, _, _ uint64) uint64 { return to.extend(from.extend(a)) })
	}
}

func integerToFloat[T int64 | uint64](to scalar, x T) uint64 {
	if to == f32 {
		return uint64(math.Float32bits(float32(x))) // by way of float64, it would be rounded twice
	}
	return to.round(float64(x))
}

// saturate converts a whole number, which was a float of type from, to the integer type t.
func (t scalar) saturate(x float64, from scalar) uint64 {
	switch least, greatest := t.limits(); {
	case math.IsNaN(x) && (from.bits == 64 || t.bits == 64):
		return t.extend(1 << (t.bits - 1))
	case math.IsNaN(x):
		return 0
	case x <= float64(least):
		return uint64(least)
	case x >= float64(greatest):
		return greatest
	case x < 0:
		return uint64(int64(x))
	}
	return uint64(x)
}
