package main

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/octane/octane"
)

func TestVoxelise(t *testing.T) {
	points := []point{{0.2, -39.6, 0, 0.5}, {70, 0, 0, 0}, {1, 0, 1, 0}, {float32(math.NaN()), 0, 0, 0}}
	points = append(points, slices.Repeat([]point{{69.1, 39.6, -2, 1}}, 40)...)
	frame, err := voxelise(append(points, point{0.3, -39.55, -1, 0.25}))
	if err != nil {
		t.Fatal(err)
	}
	if got, want := frame["coors"].Ints(), []int{0, 0, 0, 1, 0, 0, 495, 431}; !slices.Equal(got, want) {
		t.Errorf("coors are %v, want %v", got, want)
	}
	if got, want := frame["num_points"].Ints(), []int{2, 32}; !slices.Equal(got, want) {
		t.Errorf("counts are %v, want %v", got, want)
	}
	voxels, _ := octane.Data[float32](frame["voxels"])
	if want := []float32{0.2, -39.6, 0, 0.5, 0.3, -39.55, -1, 0.25, 0}; !slices.Equal(voxels[:len(want)], want) {
		t.Errorf("the first pillar begins %v, want %v", voxels[:len(want)], want)
	}
}

func TestRealScans(t *testing.T) {
	model := filepath.Join(os.Getenv("OCTANE_TEST_MODELS"), "pointpillars.onnx")
	scan := filepath.Join(os.Getenv("OCTANE_TEST_DATA"), "pointpillars", "kitti_000008.bin")
	for _, path := range []string{model, scan} {
		if _, err := os.Stat(path); err != nil {
			t.Skip("needs $OCTANE_TEST_MODELS and $OCTANE_TEST_DATA: ", err)
		}
	}
	var out strings.Builder
	if err := run(t.Context(), &out, []string{model, scan}); err != nil {
		t.Fatal(err)
	}
	// NumPy finds as many pillars in this scan.
	if !strings.Contains(out.String(), "3945 pillars; best anchor") || !strings.Contains(out.String(), "INT8 does") {
		t.Errorf("the example printed:\n%s", &out)
	}
}
