package plan

import (
	"cmp"
	"slices"
)

// BufferAlign is the alignment in bytes of every scratch buffer.
const BufferAlign = 256

// lifetime is the range of steps during which a scratch buffer holds data.
type lifetime struct {
	*Buffer
	first, last int
}

// Allocate gives each scratch buffer an offset, such that buffers that are live
// together do not overlap. A back end that merges steps calls it afterwards.
func (p *Program) Allocate() {
	lifetimes := p.lifetimes()
	slices.SortStableFunc(lifetimes, func(a, b *lifetime) int { return cmp.Compare(b.Bytes, a.Bytes) })
	p.ScratchBytes = 0
	var placed []*lifetime // by offset
	for _, life := range lifetimes {
		life.Offset = 0
		for _, other := range placed {
			if other.Offset >= life.Offset+life.Bytes {
				break
			}
			if other.first <= life.last && life.first <= other.last {
				life.Offset = max(life.Offset, RoundUp(other.Offset+other.Bytes, BufferAlign))
			}
		}
		at, _ := slices.BinarySearchFunc(placed, life, func(a, b *lifetime) int { return cmp.Compare(a.Offset, b.Offset) })
		placed = slices.Insert(placed, at, life)
		p.ScratchBytes = max(p.ScratchBytes, RoundUp(life.Offset+life.Bytes, BufferAlign))
	}
	for _, step := range p.Steps {
		for _, v := range step.Out {
			if over := v.Buffer.over; over != nil {
				v.Buffer.Offset = over.Offset
			}
		}
	}
}

func (p *Program) lifetimes() []*lifetime {
	var all []*lifetime
	byBuffer := map[*Buffer]*lifetime{}
	for i, step := range p.Steps {
		for _, v := range step.Views() {
			if v.Buffer.Kind != Scratch {
				continue
			}
			owner := v.Buffer.owner()
			if byBuffer[owner] == nil {
				byBuffer[owner] = &lifetime{Buffer: owner, first: i}
				all = append(all, byBuffer[owner])
			}
			byBuffer[owner].last = i
		}
	}
	return all
}

// CeilDiv is n divided by a positive d, rounded up.
func CeilDiv(n, d int) int { return (n + d - 1) / d }

// RoundUp is the least multiple of unit that is at least n.
func RoundUp(n, unit int) int { return CeilDiv(n, unit) * unit }
