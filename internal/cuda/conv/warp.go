package conv

import (
	"fmt"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// The warp kernel serves float32 on every card, and the other types on cards without wgmma.
// Its threads copy the operands themselves, and each warp multiplies its own part of the tile.

const (
	warpRowsStep   = 16 // the rows in a block of sums
	registersPerSM = 1 << 16
	mostRegisters  = 255 // of a thread
	wordBytes      = 4
)

// unit is the instruction that multiplies.
type unit string

const (
	unitFMA  unit = "fma"
	unitDot4 unit = "dp4a"
	unitMMA  unit = "mma"
)

func unitFor(data tensor.DType, arch ptx.Arch) (unit, bool) {
	switch {
	case data == tensor.Float32, data == tensor.Float16 && arch < ptx.Turing:
		return unitFMA, true
	case data != tensor.Float16 && !data.IsQuantized():
		return "", false
	case arch < ptx.Turing:
		return unitDot4, true
	}
	return unitMMA, true
}

// warpShape divides a block's work among its warps.
type warpShape struct {
	WarpRows, WarpColumns int
	Down, Across          int
	Slices                int // warps that share the depth of one part, where there are too few tiles to fill the GPU
	Depth                 int // the bytes of a row in one stage
}

var warpShapes = []warpShape{
	{64, 64, 2, 4, 1, 64}, {64, 64, 2, 2, 1, 64}, {64, 64, 4, 1, 1, 64},
	{64, 32, 2, 4, 1, 64}, {64, 32, 2, 2, 1, 64}, {32, 32, 2, 2, 1, 64},
	{32, 48, 4, 1, 1, 64}, {32, 32, 4, 1, 1, 64}, {32, 16, 4, 1, 1, 64},
	{64, 64, 2, 1, 2, 128}, {64, 32, 2, 2, 2, 128}, {64, 32, 1, 2, 4, 256},
	{64, 32, 1, 2, 2, 128}, {32, 32, 2, 1, 4, 128}, {32, 32, 1, 1, 8, 256}, {32, 16, 1, 1, 8, 256}, {16, 16, 1, 1, 8, 256},
}

func (s warpShape) rows() int       { return s.WarpRows * s.Down }
func (s warpShape) columns() int    { return s.WarpColumns * s.Across }
func (s warpShape) warps() int      { return s.Down * s.Across * s.Slices }
func (s warpShape) threads() int    { return s.warps() * ptx.WarpSize }
func (s warpShape) sums() int       { return s.WarpRows * s.WarpColumns / ptx.WarpSize }
func (s warpShape) stageBytes() int { return (s.rows() + s.columns()) * s.Depth }

// warpConfig is all that the kernel's text depends on.
type warpConfig struct {
	warpShape
	Arch   ptx.Arch
	Unit   unit
	Data   tensor.DType
	Stages int
	PerSM  int // blocks
	Piece  int // the bytes that a thread copies at once; a tap's channels are padded to whole pieces
	Tail   int // the bytes of a pixel's last piece, unless it is whole
	Rank   int // the number of spatial axes, or 0 if the input is the matrix
	Finish finish

	Computed bool // the weights and the table are packed by the kernel before
}

func (c warpConfig) String() string {
	return fmt.Sprintf("%s %dx%dx%d warps=%dx%dx%d piece=%d", c.Unit, c.rows(), c.columns(), c.Depth, c.Down, c.Across, c.Slices, c.Piece)
}

// sharedBytes is the size of the stages, whose place the slices' sums take in the end.
func (c warpConfig) sharedBytes() int {
	return max(c.Stages*c.stageBytes(), (c.Slices-1)*c.rows()*c.columns()*wordBytes)
}

// registers estimates what a thread needs.
func (c warpConfig) registers() int {
	pieces := c.stageBytes() / c.Piece / c.threads()
	registers := 56 + c.sums() + pieces*(1+c.Rank)/2
	if c.Arch < ptx.Ampere {
		registers += 8 + pieces*c.Piece/wordBytes
	}
	if c.Unit != unitMMA {
		registers += c.WarpRows / 2
	} else if c.Arch >= ptx.Ampere {
		registers += (c.WarpRows + c.WarpColumns) / 8
	}
	return registers
}

// spareRegisters can hold the epilogue's operands during the products. Slices that end early would load them in vain.
func (c warpConfig) spareRegisters() int {
	const addressRegisters = 16
	if c.Slices > 1 {
		return 0
	}
	return min(mostRegisters, registersPerSM/(c.PerSM*c.threads())&^7) - c.registers() - addressRegisters
}

// fit chooses as many blocks on a multiprocessor as leave each enough stages.
func (c *warpConfig) fit(target kernel.Target) bool {
	const reservedBytes = 1024
	least, most := 2, 2
	if c.Arch >= ptx.Ampere {
		least, most = 3, 4
	}
	for c.PerSM = min(4, max(1, registersPerSM/(c.registers()*c.threads()))); c.PerSM > 0; c.PerSM-- {
		room := min(target.SharedPerBlock, target.SharedPerSM/c.PerSM)
		if c.Arch >= ptx.Ampere {
			room = min(room, target.SharedPerSM/c.PerSM-reservedBytes)
		}
		if c.Stages = min(most, room/c.stageBytes()); c.Stages >= least && c.sharedBytes() <= room {
			return true
		}
	}
	return false
}

// warpTiling lays a problem out for a configuration. The depth runs through
// the taps without a gap, so that one stage can hold several narrow ones.
type warpTiling struct {
	*problem
	warpConfig
	tapBytes, steps            int
	columnTiles, tiles         int
	packedWeights, packedTable kernel.Memory
}

func warpTactics(p *problem, target kernel.Target) (tactics []kernel.Tactic) {
	u, ok := unitFor(p.in.DType, target.Arch)
	if !ok {
		return nil
	}
	for _, shape := range warpShapes {
		if t, ok := newWarpTiling(p, warpConfig{warpShape: shape, Arch: target.Arch, Unit: u, Data: p.in.DType, Computed: p.computed()}, target); ok {
			tactics = append(tactics, kernel.Tactic{Name: t.String(), Cost: t.cost(target), Launches: t.launches})
		}
	}
	return tactics
}

func (t warpTiling) launches() (launches []kernel.Launch) {
	k := packing{t.Finish.Run, t.columns(), t.tapBytes / t.Data.Size()}
	if t.Computed {
		r := newRepacking(t.problem, k)
		t.packedWeights, t.packedTable, launches = r.packedWeights, r.packedTable, append(launches, r.launch(t.Arch))
	} else {
		t.packedWeights, t.packedTable = t.weights(k), t.table(k.Run)
	}
	return append(launches, kernel.Generate(t.warpConfig, generateWarp).Launch(&t, t.tiles, t.sharedBytes()))
}

func newWarpTiling(p *problem, c warpConfig, target kernel.Target) (*warpTiling, bool) {
	bytes := p.window(c.columns()) * c.Data.Size()
	if c.Piece = vectorBytes; bytes <= vectorBytes/2 && c.Slices == 1 {
		c.Piece = plan.RoundUp(bytes, wordBytes)
	}
	if c.Slices == 1 && (c.Piece < vectorBytes || p.taps*bytes <= c.Depth/2) {
		c.Depth /= 2
	}
	if !p.pointwise() {
		c.Rank = len(p.sweeps)
	}
	c.Tail, c.Finish = p.channels*c.Data.Size()%c.Piece, p.finish(c.columns(), c.WarpColumns/quad)
	fits := c.fit(target) && (c.Unit == unitMMA || c.sums() <= 64) // scalar units gain nothing by more sums, and spill
	t := &warpTiling{problem: p, warpConfig: c, tapBytes: plan.RoundUp(bytes, c.Piece), columnTiles: plan.CeilDiv(p.filters, c.columns())}
	t.steps, t.tiles = plan.CeilDiv(p.taps*t.tapBytes, c.Depth), plan.CeilDiv(p.pixels, c.rows())*t.columnTiles
	return t, fits && max(t.tiles, (t.steps+c.Stages)*c.Depth, pitchBytes(p.in), t.columnTiles*c.columns()*p.taps*t.tapBytes) < 1<<31
}
