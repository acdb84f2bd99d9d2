package quant

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// pixelCodings recognises an image that was 8-bit pixels before each channel was
// scaled and shifted. The pixels then serve as its codes, and lose nothing. Otherwise it returns nil.
func (f *family) pixelCodings(seen map[*graph.Value]*statistics) []*Coding {
	first := f.members[0]
	if f.uniform || f.regions > 1 || first.count > ops.MaxFilledChannels {
		return nil
	}
	steps, zeros := make([]float32, first.count), make([]float32, first.count)
	for c := range steps {
		if steps[c], zeros[c] = seen[first.Value].lattice(c); steps[c] == 0 {
			return nil
		}
	}
	if slices.Max(zeros) == 0 {
		zeros = nil
	}
	codings := make([]*Coding, len(f.members))
	for i, m := range f.members {
		if m.anchored && zeros != nil || !slices.Equal(m.strands, first.strands) || i > 0 && len(operands(m.Node, moves)) != 1 {
			return nil
		}
		codings[i] = &Coding{Type: tensor.Uint8, Axis: m.axis, Scale: steps, Zero: zeros}
	}
	return codings
}

// lattice finds evenly spaced codes that hold all of a channel's values, and zero. The step is zero if there are none.
func (s *statistics) lattice(channel int) (step, zero float32) {
	const (
		fewestLevels = 128  // any coarser lattice lies on one of these
		slack        = 0.01 // of a step, for the rounding of float32
	)
	lo, hi := -float64(s.channels[channel].lo[0]), float64(s.channels[channel].hi[0])
	for levels := float64(math.MaxUint8); levels >= fewestLevels && lo <= 0 && hi > minScale; levels-- {
		spacing, fits := (hi-lo)/levels, true
		for i := channel; fits && i < len(s.specimens); i += len(s.channels) {
			code := (float64(s.specimens[i]) - lo) / spacing
			fits = math.Abs(code-math.Round(code)) < slack
		}
		if fits {
			// Calibration may have missed the darkest pixels as well as the brightest.
			spare := math.Floor((math.MaxUint8 - levels) / 2)
			if lo == 0 {
				spare = 0
			}
			return float32(spacing), float32(spare - lo/spacing)
		}
	}
	return 0, 0
}
