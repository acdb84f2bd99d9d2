// Pointpillars calibrates a KITTI PointPillars network to INT8 on some scans, runs it on each,
// and prints the anchor that scores highest. The number of pillars differs from scan to scan.
//
//	go run ./examples/pointpillars MODEL.onnx SCAN.bin...
//
// The model is as mmdeploy exports it. bench/pointpillars.py writes one with random weights.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/octane/octane"
)

var classes = []string{"pedestrian", "cyclist", "car"}

func main() {
	if err := run(context.Background(), os.Stdout, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "pointpillars:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, args []string) error {
	if len(args) < 2 {
		return errors.New("usage: pointpillars MODEL.onnx SCAN.bin [SCAN.bin ...]")
	}
	engine, err := build(ctx, args[0], args[1:])
	if err != nil {
		return err
	}
	defer engine.Close()
	fmt.Fprintln(out, engine.Info().Report)
	for _, path := range args[1:] {
		frame, err := readFrame(path)
		if err != nil {
			return err
		}
		maps, err := engine.Run(ctx, frame)
		if err != nil {
			return err
		}
		best, err := describeBest(maps["cls_score0"])
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s: %d pillars; %s\n", path, frame["coors"].Shape()[0], best)
	}
	return nil
}

func readFrame(path string) (octane.Tensors, error) {
	points, err := readScan(path)
	if err != nil {
		return nil, err
	}
	return voxelise(points)
}

func build(ctx context.Context, path string, scans []string) (*octane.Engine, error) {
	model, err := octane.Open(path, octane.ModelOptions{})
	if err != nil {
		return nil, err
	}
	profiles := map[string]octane.Profile{}
	for _, in := range model.Inputs() {
		profiles[in.Name] = octane.Profile{Min: in.Shape.With(0, 0), Opt: in.Shape.With(0, 5000), Max: in.Shape.With(0, maxPillars)}
	}
	return octane.Build(ctx, model, octane.BuildOptions{
		Shapes: profiles,
		Calibration: func(yield func(octane.Tensors, error) bool) {
			for _, scan := range scans {
				if !yield(readFrame(scan)) {
					return
				}
			}
		},
	})
}

// describeBest finds the highest of the logits, which are 1 x (anchors * classes) x rows x columns.
func describeBest(logits *octane.Tensor) (string, error) {
	values, err := octane.Data[float32](logits)
	if err != nil {
		return "", err
	}
	rows, columns := logits.Shape()[2], logits.Shape()[3]
	best := slices.Max(values)
	at := slices.Index(values, best)
	if at < 0 {
		return "", errors.New("the scores are not numbers")
	}
	metres := func(axis, position, count int) float32 {
		return low[axis] + (float32(position)+0.5)*cell[axis]*float32(grid[axis])/float32(count)
	}
	return fmt.Sprintf("best anchor: %s at x %.1f m, y %.1f m, score %.2f", classes[at/(rows*columns)%len(classes)],
		metres(0, at%columns, columns), metres(1, at/columns%rows, rows), 1/(1+math.Exp(-float64(best)))), nil
}
