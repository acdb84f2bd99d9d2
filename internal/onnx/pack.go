package onnx

import (
	"math"
	"math/bits"

	"github.com/octane/octane/internal/tensor"
)

// Pack and Unpack regroup the digits of a row: from codes to groups to bits to words, or back.

// packing reads the radix of the codes, how many form a group, and the bits that a group takes.
func (n *node) packing() (radix, group, width int) {
	if n.attributes["bits"] != nil {
		radix, group = 1<<min(n.count("bits", 0), 9), 1
	} else {
		radix, group = n.count("radix", 0), n.count("group_size", 0)
	}
	states := 1
	for range group {
		if radix < 2 || radix > 256 || states > math.MaxInt64/radix {
			n.failf("cannot pack groups of %d codes of radix %d", group, radix)
		}
		states *= radix
	}
	return radix, group, bits.Len(uint(states - 1))
}

func (n *node) powers(radix, count int) value {
	powers := []int{1}
	for len(powers) < count {
		powers = append(powers, powers[len(powers)-1]*radix)
	}
	return n.Vector(powers)
}

// joinDigits makes a number of each run of digits along the last axis, the least significant first.
func (n *node) joinDigits(x value, radix, count int) value {
	last := x.Rank() - 1
	runs := x.Dim(last).CeilDiv(count)
	x = x.PadAxis(last, 0, 0, runs.Mul(count).Sub(x.Dim(last)))
	return x.Split(last, runs, count).Mul(n.powers(radix, count)).Sum(last + 1)
}

func (n *node) splitDigits(x value, radix, count int) value {
	return x.Unsqueeze(x.Rank()).Div(n.powers(radix, count)).Rem(radix).Merge(x.Rank()-1, x.Rank()+1)
}

func (n *node) alongPackedAxis(regroup func(rows value) value) value {
	x := n.in(0)
	axis, last := n.axis(n.int("axis", -1), x.Rank()), x.Rank()-1
	return regroup(x.Move(axis, last).Cast(tensor.Int64)).Move(last, axis)
}

func pack(n *node) value {
	radix, group, width := n.packing()
	word := n.dtype("output_type", tensor.Uint8)
	return n.alongPackedAxis(func(codes value) value {
		return n.joinDigits(n.splitDigits(n.joinDigits(codes, radix, group), 2, width), 2, 8*word.Size()).Cast(word)
	})
}

func unpack(n *node) value {
	radix, group, width := n.packing()
	return n.alongPackedAxis(func(words value) value {
		groups := n.joinDigits(n.splitDigits(words, 2, 8*n.in(0).DType.Size()), 2, width)
		return n.splitDigits(groups, radix, group).Cast(tensor.Uint8).Slice(words.Rank()-1, 0, n.in(1))
	})
}
