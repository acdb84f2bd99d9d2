package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/octane/octane"
	"github.com/octane/octane/npy"
)

// timing sums up a number of runs.
type timing struct {
	Runs       int     `json:"runs"`
	Median     float64 `json:"median_ms"`
	Min        float64 `json:"min_ms"`
	Mean       float64 `json:"mean_ms"`
	P90        float64 `json:"p90_ms"`
	P95        float64 `json:"p95_ms"`
	P99        float64 `json:"p99_ms"`
	Max        float64 `json:"max_ms"`
	Throughput float64 `json:"samples_per_s"`
}

func timingOf(times []time.Duration, batch int) timing {
	slices.Sort(times)
	var total time.Duration
	for _, d := range times {
		total += d
	}
	percentile := func(p float64) float64 { return milliseconds(times[int(math.Ceil(p*float64(len(times))))-1]) }
	runs := float64(len(times))
	return timing{
		Runs: len(times), Min: milliseconds(times[0]), Mean: milliseconds(total) / runs,
		Median: percentile(0.5), P90: percentile(0.9), P95: percentile(0.95), P99: percentile(0.99), Max: percentile(1),
		Throughput: runs * float64(batch) / max(total, 1).Seconds(),
	}
}

func (t timing) printRow(to table, name string) {
	to.rowf("%s\t%.4f\t%.4f\t%.4f\t%.4f\t%.4f\t%.1f\t%d", name, t.Median, t.Min, t.P90, t.P99, t.Max, t.Throughput, t.Runs)
}

// benchmark's own timing is that of runs whose inputs and outputs stay on the device.
type benchmark struct {
	Device    octane.Device    `json:"device"`
	Precision octane.Precision `json:"precision"`
	Inputs    []octane.Port    `json:"inputs"`
	// Startup runs from opening the file to the first result.
	Startup float64 `json:"startup_ms"`
	timing
	WithCopies *timing     `json:"with_copies,omitempty"`
	Layers     timedLayers `json:"layers,omitempty"`
}

func (b benchmark) print(t table) {
	b.Layers.print(t)
	t.rowf("device\t%s: %s", b.Device.Name, b.Device.Description)
	t.rowf("precision\t%s", b.Precision)
	printPorts(t, "input", b.Inputs)
	t.rowf("first result\tafter %.0f ms\n", b.Startup)
	t.rowf("ms\tmedian\tmin\tp90\tp99\tmax\tsamples/s\truns")
	b.printRow(t, "on the device")
	if b.WithCopies != nil {
		b.WithCopies.printRow(t, "with host copies")
	}
}

// stopwatch says for how long to measure.
type stopwatch struct {
	warmup, duration time.Duration
	leastRuns        int
	runs             int // unless zero, replaces the duration and leastRuns
}

// measure asks for runs in bursts of a tenth of a second, so that a GPU stays busy and an interrupt is heard.
func (s stopwatch) measure(burst func(runs int) ([]time.Duration, error)) ([]time.Duration, error) {
	const burstTime = 100 * time.Millisecond
	runs := 1
	repeat := func(limit time.Duration, least int) (times []time.Duration, err error) {
		for start := time.Now(); len(times) < least || time.Since(start) < limit; {
			began := time.Now()
			more, err := burst(runs)
			if err != nil {
				return nil, err
			}
			times, runs = append(times, more...), min(4*runs, 1+int(time.Duration(runs)*burstTime/max(time.Since(began), 1)))
		}
		return times, nil
	}
	if _, err := repeat(s.warmup, 0); err != nil {
		return nil, err
	}
	if s.runs > 0 {
		return burst(s.runs)
	}
	return repeat(s.duration, max(s.leastRuns, 1))
}

func benchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench MODEL|ENGINE [INPUT...]",
		Short: "Measure latency and throughput",
		Long: `Measure latency and throughput, one run at a time.

INPUT is an .npz file, or NAME=FILE.npy for each input. Without it, floats are random and integers
are zero, at the shapes that the engine is tuned for, with 1 for any dimension that is left open.`,
		Example: "  octane bench resnet50.onnx --precision fp16 --shape input=8x3x224x224 --layers",
		Args:    cobra.MinimumNArgs(1),
	}
	s := stopwatch{leastRuns: 10}
	var asJSON bool
	layers := cmd.Flags().Bool("layers", false, "also time each kernel, and compare it with the device's limits")
	addJSONFlag(cmd, &asJSON)
	cmd.Flags().DurationVar(&s.warmup, "warmup", 200*time.Millisecond, "run for this `TIME` before measuring")
	cmd.Flags().DurationVar(&s.duration, "duration", 2*time.Second, "measure for this `TIME`, and at least 10 runs")
	cmd.Flags().IntVar(&s.runs, "runs", 0, "measure exactly `N` runs")
	cmd.MarkFlagsMutuallyExclusive("duration", "runs")
	out := cmd.Flags().StringP("out", "o", "", "save the outputs of a last run in `OUT.npz`, to check them")
	flags := addEngineFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, start := cmd.Context(), time.Now()
		if s.runs < 0 {
			return errors.New("--runs cannot be negative")
		}
		if err := errors.Join(checkFiles(args[1:]), checkDestination(*out, args...)); err != nil {
			return err
		}
		engine, err := flags.open(args[0])
		if err != nil {
			return err
		}
		defer engine.Close()
		startup := time.Since(start)
		var inputs octane.Tensors
		if len(args) > 1 {
			inputs, err = loadArrays(args[1:], engine.Inputs())
		} else {
			inputs, err = engine.SampleInputs()
		}
		if err != nil {
			return err
		}
		b, err := s.benchmark(ctx, engine, inputs, *layers, flags.build.Threads)
		if isOpen := func(p octane.Port) bool { return p.Profile == nil && !p.Shape.Static() }; err != nil && len(args) == 1 && slices.ContainsFunc(engine.Inputs(), isOpen) {
			return fmt.Errorf("%w; open dimensions were taken to be 1, so give --shape, or inputs", err)
		} else if err != nil {
			return err
		}
		if b.Startup += milliseconds(startup); *out != "" {
			outputs, err := engine.Run(ctx, inputs)
			if err != nil {
				return err
			}
			if err := npy.SaveArchive(*out, outputs); err != nil {
				return err
			}
		}
		return show(cmd, b, asJSON)
	}
	return cmd
}

func (s stopwatch) benchmark(ctx context.Context, engine *octane.Engine, inputs octane.Tensors, withLayers bool, threads int) (benchmark, error) {
	b := benchmark{Device: engine.Device(), Precision: engine.Info().Precision, Inputs: engine.Inputs()}
	withCopies := func(runs int) (times []time.Duration, err error) {
		for i := 0; i < runs && err == nil; i++ {
			start := time.Now()
			_, err = engine.Run(ctx, inputs)
			times = append(times, time.Since(start))
		}
		return times, err
	}
	first, err := withCopies(1)
	if err != nil {
		return b, err
	}
	b.Startup = milliseconds(first[0])
	batch := 1
	for i, port := range b.Inputs {
		shape := inputs[port.Name].Shape()
		if b.Inputs[i].Shape, b.Inputs[i].Profile = shape, nil; i == 0 && len(shape) > 0 {
			batch = shape[0]
		}
	}
	times, err := s.measure(func(runs int) ([]time.Duration, error) { return engine.Time(ctx, inputs, runs) })
	if err != nil {
		return b, err
	}
	b.timing = timingOf(times, batch)
	if withLayers {
		if b.Layers, err = timeLayers(ctx, engine, inputs, min(b.Runs, 20), threads); err != nil {
			return b, err
		}
	}
	if b.Device.Name != "cpu" {
		s.warmup, s.duration = s.warmup/4, s.duration/4
		if times, err = s.measure(withCopies); err != nil {
			return b, err
		}
		b.WithCopies = new(timingOf(times, batch))
	}
	return b, nil
}
