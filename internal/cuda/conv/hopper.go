package conv

import (
	"slices"
	"strconv"

	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

const (
	warpgroup = 4 * ptx.WarpSize
	tileAlign = 1024
	// workingRegisters is what a consumer needs for addresses, counters and the epilogue's arithmetic.
	workingRegisters = 40
	maxStages        = 24

	// Shared memory starts with the barriers, which the table follows.
	tableOffset = (2*maxStages + 2) * ptx.BarrierBytes
	// Wider layers keep each block to one tile of columns, and its table to that tile.
	maxTableColumns = 4096
)

// feed is how the copy engine brings in the rows of a tile.
type feed uint8

const (
	feedRows   feed = iota // the input is the matrix
	feedIm2col             // one tap at a time
	feedHalo               // squares with their borders
)

// hopperShape divides a block's work. Teams take turns at the tensor cores, each with a tile
// of its own, so that one's epilogue overlaps another's products. A team's warpgroups share a tile.
type hopperShape struct {
	Teams, Groups int
	Blocks        int // of rows, for each warpgroup
	Columns       int
	PerSM         int // blocks of threads
}

// Every shape fits its registers: 168 with two warpgroups on a multiprocessor, 128 with three, 96 with four.
var hopperShapes = []hopperShape{
	{1, 1, 1, 16, 2}, {1, 1, 1, 32, 2}, {1, 1, 1, 64, 2}, {1, 1, 1, 128, 2}, {1, 2, 1, 64, 2},
	{1, 2, 1, 192, 1}, {1, 2, 1, 256, 1}, {1, 3, 1, 64, 1}, {1, 3, 1, 128, 1},
	{2, 1, 1, 16, 1}, {2, 1, 1, 32, 1}, {2, 1, 1, 128, 1}, {2, 1, 1, 256, 1},
	{2, 1, 2, 64, 1}, {2, 1, 2, 96, 1}, {2, 1, 2, 128, 1}, {2, 2, 1, 128, 1},
	{3, 1, 1, 64, 1}, {3, 1, 1, 96, 1}, {3, 1, 1, 128, 1}, {3, 1, 2, 64, 1},
	{4, 1, 1, 64, 1}, {4, 1, 1, 128, 1}, {4, 1, 2, 16, 1}, {4, 1, 2, 32, 1},
}

func (s hopperShape) rows() int    { return s.Groups * s.Blocks * blockRows }
func (s hopperShape) threads() int { return s.Teams*s.Groups*warpgroup + ptx.WarpSize }

// registers is the most that a thread can have. A quarter of a multiprocessor has 512 for each lane.
func (s hopperShape) registers() int {
	return 512 / plan.CeilDiv(s.PerSM*s.threads(), warpgroup) &^ 7
}

// hopperConfig is all that the kernel's text depends on.
type hopperConfig struct {
	hopperShape
	Data     tensor.DType
	Depth    int // the bytes of a row in one stage, and the width of the swizzle
	Feed     feed
	Rank     int  // of feedIm2col
	Halo     halo // of feedHalo
	Resident bool // the block's weights are loaded once, while the previous kernel still runs
	Held     bool // so is its table, into registers
	Warm     bool // the first operand is fetched into L2 along with the rows
	Finish   finish
}

// spareRegisters is what a consumer has left for loading operands ahead.
func (c hopperConfig) spareRegisters() int {
	spare := c.registers() - c.Blocks*c.Columns/2 - workingRegisters
	if c.Held {
		spare -= c.Finish.factorRegisters(c.Columns) - 16 // what loading them takes
	}
	return spare
}

// blockBytes is what a stage holds of a block of rows.
func (c hopperConfig) blockBytes() int {
	if c.Feed == feedHalo {
		return c.Halo.pixels() * c.Depth
	}
	return blockRows * c.Depth
}

func (c hopperConfig) blockStride() int  { return plan.RoundUp(c.blockBytes(), tileAlign) }
func (c hopperConfig) rowBytes() int     { return c.Groups * c.Blocks * c.blockStride() }
func (c hopperConfig) weightStride() int { return c.Columns * c.Depth }

func (c hopperConfig) stageBytes() int {
	if c.Resident {
		return c.rowBytes()
	}
	return c.rowBytes() + plan.RoundUp(c.weightStride(), tileAlign)
}

// prefix starts the names of the shape's tactics.
func (s hopperShape) prefix() string {
	return "wgmma " + strconv.Itoa(s.rows()) + "x" + strconv.Itoa(s.Columns) + "x"
}

// feedName is the part of the name that does not depend on the tiling.
func (c hopperConfig) feedName() string {
	name := c.prefix() + strconv.Itoa(c.Depth) + [...]string{" rows", " im2col", " halo"}[c.Feed] +
		" teams=" + strconv.Itoa(c.Teams) + " groups=" + strconv.Itoa(c.Groups)
	if c.Resident {
		name += " resident"
	}
	return name
}

func (c hopperConfig) String() string {
	name := c.feedName()
	if c.PerSM > 1 {
		name += " paired"
	}
	return name
}

// hopperTiling lays a problem out for a configuration.
type hopperTiling struct {
	*problem
	hopperConfig
	rowTiles, columnTiles int
	chunks, steps, stages int // a step fills one stage with a chunk of the channels
	grid                  int
	pinned                bool // a block keeps to one tile of columns

	weightOffset, ringOffset, sharedBytes int
}

func hopperTactics(p *problem, target kernel.Target) (tactics []kernel.Tactic) {
	for _, shape := range hopperShapes {
		if !target.Wants(shape.prefix()) {
			continue
		}
		finish := p.finish(shape.Columns, shape.Columns/quad)
		for _, c := range p.hopperFeeds(shape.Columns) {
			if c.hopperShape, c.Finish = shape, finish; target.Wanted != nil && !target.Wants(c.feedName()) {
				continue
			}
			c.Warm = len(p.Operands) > 0 && streams(p.Operands[0])
			if c.Held = c.Resident; c.spareRegisters() < 2*c.Blocks*c.Columns/(quad*finish.Run)*finish.operandRegisters() {
				c.Held = false // the operands need those registers more
			}
			if t, ok := newHopperTiling(p, c, target); ok {
				tactics = append(tactics, kernel.Tactic{Name: c.String(), Cost: t.cost(target), Launches: func() []kernel.Launch {
					return []kernel.Launch{kernel.Generate(c, generateHopper).Launch(t, t.grid, t.sharedBytes)}
				}})
			}
		}
	}
	return tactics
}

// hopperFeeds lists the ways to load tiles of the given width.
func (p *problem) hopperFeeds(columns int) (configs []hopperConfig) {
	if p.in.DType != tensor.Float16 && !p.in.DType.IsQuantized() {
		return nil
	}
	bytes := p.window(columns) * p.in.DType.Size()
	for _, depth := range []int{128, 64, 32} {
		// A narrower stage costs more steps, so it has to save products.
		if depth < 128 && plan.RoundUp(bytes, depth) == plan.RoundUp(bytes, 2*depth) {
			continue
		}
		if depth > 32 && bytes <= depth/2 {
			continue
		}
		streamed := hopperConfig{Data: p.in.DType, Depth: depth}
		if !p.pointwise() {
			streamed.Feed, streamed.Rank = feedIm2col, len(p.sweeps)
		}
		resident := streamed
		resident.Resident = true
		configs = append(configs, streamed, resident)
		if halo, ok := p.halo(); ok {
			resident.Feed, resident.Rank, resident.Halo = feedHalo, 0, halo
			configs = append(configs, resident)
		}
	}
	return configs
}

func newHopperTiling(p *problem, c hopperConfig, target kernel.Target) (*hopperTiling, bool) {
	t := &hopperTiling{
		problem: p, hopperConfig: c, pinned: c.Resident || p.filters > maxTableColumns,
		rowTiles: plan.CeilDiv(p.pixels, c.rows()), columnTiles: plan.CeilDiv(p.filters, c.Columns),
		chunks: plan.CeilDiv(p.window(c.Columns)*c.Data.Size(), c.Depth),
	}
	t.steps = t.chunks * p.taps
	if c.Feed == feedHalo {
		t.rowTiles, t.steps = plan.CeilDiv(p.blocks(true), c.Groups*c.Blocks), t.chunks
	}
	tiles := t.rowTiles * t.columnTiles
	t.grid = min(tiles, target.Multiprocessors*c.PerSM)
	if t.pinned {
		t.grid = max(1, t.grid/t.columnTiles) * t.columnTiles
	}
	t.weightOffset = plan.RoundUp(tableOffset+t.tableBytes(), tileAlign)
	t.ringOffset = t.weightOffset + plan.RoundUp(t.residentBytes(), tileAlign)
	allSteps := plan.CeilDiv(tiles, t.grid) * t.steps
	room := min(target.SharedPerBlock, target.SharedPerSM/c.PerSM-tileAlign) - t.ringOffset
	t.stages = min(maxStages, allSteps, room/c.stageBytes())
	t.sharedBytes = t.ringOffset + t.stages*c.stageBytes()
	if c.PerSM == 1 { // so that two small blocks do not share a multiprocessor while others idle
		t.sharedBytes = max(t.sharedBytes, target.SharedPerSM/2)
	}
	return t, t.stages >= min(2, allSteps) && tiles*t.steps < 1<<31 && t.inputMap().Spec.Check() == nil
}

// loadedRows spares the copy engine rows that no tile has: it is slow to fill them with zeros.
func (t *hopperTiling) loadedRows() int { return min(t.rows(), t.pixels) }

// loadedBytes is what arrives in a stage.
func (t *hopperTiling) loadedBytes() int {
	bytes := t.loadedRows() * t.Depth
	if t.Feed == feedHalo {
		bytes = t.Groups * t.Blocks * t.blockBytes()
	}
	if !t.Resident {
		bytes += t.weightStride()
	}
	return bytes
}

func (t *hopperTiling) tableBytes() int {
	if t.pinned {
		return t.Columns * factorBytes
	}
	return t.columnTiles * t.Columns * factorBytes
}

func (t *hopperTiling) residentBytes() int {
	if !t.Resident {
		return 0
	}
	return t.taps * t.chunks * t.weightStride()
}

func (t *hopperTiling) inputMap() kernel.TensorMap {
	if t.Feed == feedHalo {
		return t.Halo.inputMap(t.in, t.Depth)
	}
	m, channels := pixelMap(t.in, t.Feed != feedRows), t.Depth/t.Data.Size()
	spec := &m.Spec
	spec.Swizzle = t.Depth
	switch t.Feed {
	case feedRows:
		spec.Box = []int{channels, t.loadedRows()}
	case feedIm2col:
		spec.Channels, spec.Pixels, spec.Steps = channels, t.loadedRows(), []int{1}
		for _, s := range slices.Backward(t.sweeps) {
			spec.Lower, spec.Upper = append(spec.Lower, -s.Before), append(spec.Upper, s.After-s.Extent()+1)
			spec.Steps = append(spec.Steps, s.Stride)
		}
		spec.Steps = append(spec.Steps, 1)
	}
	return m
}

func (t *hopperTiling) operandMap() kernel.TensorMap {
	return operandMap(t.Operands[0], t.Feed == feedHalo, t.loadedRows(), t.Columns)
}

func (t *hopperTiling) weightMap() kernel.TensorMap {
	window := t.chunks * t.Depth
	return kernel.TensorMap{
		Memory: t.weights(packing{t.Finish.Run, t.Columns, window / t.Data.Size()}),
		Spec: driver.TensorMapSpec{
			ElementSize: 1, Dims: []int{t.taps * window, t.columnTiles * t.Columns}, Strides: []int{t.taps * window},
			Swizzle: t.Depth, Box: []int{t.Depth, t.Columns},
		},
	}
}
