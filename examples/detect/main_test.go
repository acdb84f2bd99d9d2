package main

import (
	"image"
	"image/color"
	"image/png"
	"os"
	"strings"
	"testing"

	"github.com/octane/octane"
	"github.com/octane/octane/preprocess"
)

// scorer is an SSD without weights. Each of its 2x2 cells has one prior, which scores by the cell's brightness.
const scorer = `
input: "data" input_shape { dim: [1, 1, 40, 40] }
layer { type: "Pooling" bottom: "data" top: "light" pooling_param { pool: AVE kernel_size: 20 stride: 20 } }
layer { type: "Power" bottom: "light" top: "zero" power_param { scale: 0 } }
layer { type: "Tile" bottom: "zero" top: "offsets" tile_param { tiles: 4 } }
layer { type: "Concat" bottom: ["zero", "light"] top: "both" }
layer { type: "Permute" bottom: "both" top: "scores" permute_param { order: [0, 2, 3, 1] } }
layer { type: "PriorBox" bottom: ["light", "data"] top: "priors" prior_box_param { min_size: 20 } }
layer { type: "DetectionOutput" bottom: ["offsets", "scores", "priors"] top: "found" detection_output_param { num_classes: 2 } }`

func TestDrawsWhatAnSSDFinds(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(t.TempDir())
	picture, encoded := image.NewGray(image.Rect(0, 0, 400, 200)), &strings.Builder{}
	for i := range 200 * 100 {
		picture.SetGray(200+i%200, 100+i/200, color.Gray{Y: 255})
	}
	check(png.Encode(encoded, picture))
	check(os.WriteFile("in.png", []byte(encoded.String()), 0o600))
	check(os.WriteFile("net.prototxt", []byte(scorer), 0o600))
	model, err := octane.Open("net.prototxt", octane.ModelOptions{})
	check(err)
	engine, err := octane.Build(t.Context(), model, octane.BuildOptions{Preprocess: &preprocess.Spec{Scale: []float32{1.0 / 255}}})
	check(err)
	defer engine.Close()
	check(engine.Save("net.engine"))

	var printed strings.Builder
	check(run(t.Context(), &printed, []string{"net.engine", "in.png", "out.png"}))
	if got := printed.String(); !strings.HasPrefix(got, "class 1: 0.9") || !strings.HasSuffix(got, " (200,100)-(400,200)\n") || strings.Count(got, "\n") != 1 {
		t.Errorf("printed %q", got)
	}
	drawn, err := preprocess.Open("out.png")
	check(err)
	if got := color.RGBAModel.Convert(drawn.At(200, 150)); got != palette[1] {
		t.Errorf("the box's edge is %v", got)
	}
}

func TestRegionsAreMovedAndThinned(t *testing.T) {
	tensor := func(shape octane.Shape, values ...float32) *octane.Tensor {
		x, err := octane.NewTensor(shape, values)
		if err != nil {
			t.Fatal(err)
		}
		return x
	}
	found, err := fromRegions(octane.Tensors{
		"rois":      tensor(octane.Shape{2, 5}, 0, 10, 10, 29, 49, 0, 20, 10, 39, 49),
		"cls_prob":  tensor(octane.Shape{2, 2}, 0.25, 0.75, 0.375, 0.625),
		"bbox_pred": tensor(octane.Shape{2, 8}, 9, 9, 9, 9, 0.5, 0, 0, 0, 9, 9, 9, 9, 0, 0, 0, 0),
	}, 80, 100, 0.5)
	if want := (detection{box{0.25, 0.1, 0.5, 0.5}, 1, 0.75}); err != nil || len(found) != 1 || found[0] != want {
		t.Errorf("got %v, %v; want %v", found, err, want)
	}
}
