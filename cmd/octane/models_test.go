package main

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/octane/octane"
	"github.com/octane/octane/npy"
)

func TestTrainedClassifiers(t *testing.T) {
	if os.Getenv("OCTANE_TEST_DATA") == "" || os.Getenv("OCTANE_TEST_MODELS") == "" {
		t.Skip("needs OCTANE_TEST_DATA, and OCTANE_TEST_MODELS as testdata/references.py leaves it")
	}
	data, models := must(filepath.Abs(os.Getenv("OCTANE_TEST_DATA"))), must(filepath.Abs(os.Getenv("OCTANE_TEST_MODELS")))
	for _, network := range []struct{ name, folder, preprocess string }{
		{"resnet18", "models", "torchvision"},
		{"resnet50", "models", "torchvision"},
		{"squeezenet_fp16", "data/onnx", "caffe"},
	} {
		t.Run(network.name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			if err := errors.Join(os.Symlink(data, "data"), os.Symlink(models, "models")); err != nil {
				t.Fatal(err)
			}
			model := network.folder + "/" + network.name + ".onnx"
			if _, err := os.Stat(model); err != nil {
				t.Skip(err)
			}
			build := "build " + model + " --preprocess " + network.preprocess
			succeed(t, build+" -o fp32.engine --precision fp32")
			succeed(t, build+" -o fp16.engine --precision fp16")
			succeed(t, build+" -o int8.engine --calib data/imagenet/calib")

			reference := "models/" + network.name + ".reference.npz"
			for precision, limit := range map[octane.Precision]float64{octane.FP32: 1e-4, octane.FP16: 1e-2} {
				succeed(t, "run "+string(precision)+".engine -o out.npz "+reference)
				for name, got := range must(npy.Load("out.npz")) {
					d := relativeDifference(got, must(npy.Load(reference))[name])
					if t.Logf("%s is %.1e of the range from ONNX Runtime", precision, d); !(d <= limit) {
						t.Errorf("that is more than %v", limit)
					}
				}
			}

			float := succeedJSON[accuracy](t, "eval fp32.engine data/imagenet/val.txt")
			quantized := succeedJSON[accuracy](t, "eval int8.engine data/imagenet/val.txt")
			t.Logf("top-1 is %.1f%% in FP32 and %.1f%% in INT8", 100*float.Top1, 100*quantized.Top1)
			if lost := math.Round((float.Top1 - quantized.Top1) * float64(float.Samples)); float.Top1 < 0.65 || lost > 0.01*float64(float.Samples) {
				t.Error("FP32 should reach 65%, and INT8 lose at most one point")
			}
		})
	}
}
