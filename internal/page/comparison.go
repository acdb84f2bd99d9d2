// Package page draws a comparison as one HTML page, which needs no script and no other file.
package page

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/octane/octane/internal/exec"
	"github.com/octane/octane/internal/quant"
)

// Comparison is what the page shows.
type Comparison struct {
	*quant.Comparison
	Layers                []exec.Layer
	Model, Engine, Device string
}

// Row is a tensor and its place in the network, from 1.
type Row struct {
	quant.ComparedTensor
	Number int
	// X and the two Ys place it in the chart of errors, in percent of the chart's size.
	X, Y, OwnY float64
}

// Rows lists the tensors in the order of the network.
func (c Comparison) Rows() []Row {
	rows, top := make([]Row, len(c.Tensors)), c.ceiling()
	height := func(err float64) float64 { return 100 * (1 - min(err/top, 1)) }
	for i, t := range c.Tensors {
		rows[i] = Row{t, i + 1, 100 * (float64(i) + 0.5) / float64(len(rows)), height(t.Error), height(t.OwnError)}
	}
	return rows
}

// Worst lists the tensors by falling error.
func (c Comparison) Worst() []Row {
	return slices.SortedStableFunc(slices.Values(c.Rows()), func(a, b Row) int { return cmp.Compare(b.Error, a.Error) })
}

const ticks = 4

// ceiling is a round number at or above every error. Those above two are all as bad, and are cut off.
func (c Comparison) ceiling() float64 {
	greatest := 1e-6
	for _, t := range c.Tensors {
		greatest = min(max(greatest, t.Error, t.OwnError), 2)
	}
	unit := math.Pow(10, math.Floor(math.Log10(greatest/ticks)))
	steps := []float64{1, 2, 2.5, 5, 10}
	return ticks * unit * steps[slices.IndexFunc(steps, func(step float64) bool { return step == 10 || ticks*unit*step >= greatest })]
}

// Tick is a line of the chart's grid.
type Tick struct{ Value, Y float64 }

// Ticks lists the lines from the bottom up.
func (c Comparison) Ticks() []Tick {
	lines := make([]Tick, ticks+1)
	for i := range lines {
		lines[i] = Tick{c.ceiling() * float64(i) / ticks, 100 * (1 - float64(i)/ticks)}
	}
	return lines
}

// extent is the magnitude at the right edge of the histogram.
func (r Row) extent() float64 { return max(1.02*max(r.Peak, r.Range[1]), math.SmallestNonzeroFloat32) }

// Outline is the histogram as a polygon in a box of 100 by 100, on a logarithmic scale.
func (r Row) Outline() string {
	var points strings.Builder
	width, top := 100*r.Peak/r.extent()/float64(len(r.Histogram)), math.Log1p(max(slices.Max(r.Histogram), 1))
	for i, count := range r.Histogram {
		y := 100 * (1 - math.Log1p(count)/top)
		fmt.Fprintf(&points, "%.1f,%.0f %.1f,%.0f ", float64(i)*width, y, float64(i+1)*width, y)
	}
	return fmt.Sprintf("0,100 %s%.1f,100", &points, float64(len(r.Histogram))*width)
}

// Band is a stretch of the histogram's box.
type Band struct{ From, To, Width float64 }

// Clipping is where the channels' clipping points lie. It is nil for floats.
func (r Row) Clipping() *Band {
	if r.Range[1] == 0 {
		return nil
	}
	from, to := 100*r.Range[0]/r.extent(), 100*r.Range[1]/r.extent()
	return &Band{from, to, to - from}
}

// Total is the time of all the layers.
func (c Comparison) Total() (total time.Duration) {
	for _, layer := range c.Layers {
		total += layer.Time
	}
	return total
}

// Timed is a layer, and its time in percent of the slowest one's.
type Timed struct {
	exec.Layer
	Length float64
}

// Times lists the layers in the order in which they run.
func (c Comparison) Times() []Timed {
	times, slowest := make([]Timed, len(c.Layers)), time.Nanosecond
	for _, layer := range c.Layers {
		slowest = max(slowest, layer.Time)
	}
	for i, layer := range c.Layers {
		times[i] = Timed{layer, 100 * float64(layer.Time) / float64(slowest)}
	}
	return times
}
