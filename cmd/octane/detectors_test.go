package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/octane/octane"
	"github.com/octane/octane/npy"
)

type detection struct {
	class                      int
	score, x, y, width, height float64 // x and y are the centre
}

func (a detection) overlap(b detection) float64 {
	width := min(a.x+a.width/2, b.x+b.width/2) - max(a.x-a.width/2, b.x-b.width/2)
	height := min(a.y+a.height/2, b.y+b.height/2) - max(a.y-a.height/2, b.y-b.height/2)
	if shared := width * height; a.class == b.class && width > 0 && height > 0 {
		return shared / (a.width*a.height + b.width*b.height - shared)
	}
	return 0
}

func objectsAbove(threshold float64, candidates []detection) (objects []detection) {
	slices.SortFunc(candidates, func(a, b detection) int { return cmp.Compare(b.score, a.score) })
	for _, d := range candidates {
		if d.score > threshold && !slices.ContainsFunc(objects, func(kept detection) bool { return kept.overlap(d) > 0.3 }) {
			objects = append(objects, d)
		}
	}
	return objects
}

func decodeYuNet(out octane.Tensors) (all []detection) {
	for _, stride := range []int{8, 16, 32} {
		class, object, box := out[fmt.Sprint("cls_", stride)], out[fmt.Sprint("obj_", stride)], out[fmt.Sprint("bbox_", stride)]
		for i := range class.Len() {
			s, columns := float64(stride), 640/stride
			all = append(all, detection{
				0, math.Sqrt(class.Float(i) * object.Float(i)), s * (float64(i%columns) + box.Float(4*i)), s * (float64(i/columns) + box.Float(4*i+1)),
				s * math.Exp(box.Float(4*i+2)), s * math.Exp(box.Float(4*i+3)),
			})
		}
	}
	return all
}

func decodeFastestDet(out octane.Tensors) (all []detection) {
	const side = 22
	for cell := range side * side {
		at := func(channel int) float64 { return out["758"].Float(channel*side*side + cell) }
		best := 5
		for channel := 5; channel < 85; channel++ {
			if at(channel) > at(best) {
				best = channel
			}
		}
		all = append(all, detection{
			best, math.Pow(at(0), 0.6) * math.Pow(at(best), 0.4), float64(cell%side) + math.Tanh(at(1)), float64(cell/side) + math.Tanh(at(2)),
			side / (1 + math.Exp(-at(3))), side / (1 + math.Exp(-at(4))),
		})
	}
	return all
}

// Each object that one precision is sure of must be found by the other, in the same place.
func TestDetectorsFindTheSameObjects(t *testing.T) {
	if os.Getenv("OCTANE_TEST_DATA") == "" {
		t.Skip("needs OCTANE_TEST_DATA")
	}
	const threshold, margin = 0.6, 0.05
	data := must(filepath.Abs(os.Getenv("OCTANE_TEST_DATA")))
	for model, detector := range map[string]struct {
		flags  string
		decode func(octane.Tensors) []detection
	}{
		"yunet_dynamic": {"--preprocess raw --shape input=1x3x320x640", decodeYuNet},
		"fastestdet":    {"--preprocess unit", decodeFastestDet},
	} {
		t.Run(model, func(t *testing.T) {
			t.Chdir(t.TempDir())
			if err := os.Symlink(data, "data"); err != nil {
				t.Fatal(err)
			}
			build := "build data/onnx/" + model + ".onnx --color bgr " + detector.flags
			succeed(t, build+" -o fp32.engine")
			succeed(t, build+" -o int8.engine --calib data/imagenet/calib")
			var counts [2]int
			for _, photo := range append(must(filepath.Glob("data/photos/faster_rcnn_demo/*")), "data/photos/faces.jpg") {
				var found [2][]detection
				for i, engine := range []string{"fp32.engine", "int8.engine"} {
					succeed(t, "run "+engine+" "+photo+" -o out.npz")
					found[i] = detector.decode(must(npy.Load("out.npz")))
				}
				for i := range found {
					for _, object := range objectsAbove(threshold+margin, found[i]) {
						counts[i]++
						if !slices.ContainsFunc(found[1-i], func(d detection) bool { return d.score > threshold-margin && d.overlap(object) > 0.75 }) {
							t.Errorf("%s: only one precision finds %+v", photo, object)
						}
					}
				}
			}
			share := succeedJSON[network](t, "inspect int8.engine").Report.Int8Share
			if t.Logf("%d objects in FP32 and %d in INT8, which does %.0f%% of the work", counts[0], counts[1], 100*share); counts[0] < 5 {
				t.Error("that is too few to tell")
			}
		})
	}
}
