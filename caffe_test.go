package octane

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/octane/octane/npy"
)

// caffeCases is the folder that internal/caffe/testdata/caffe_cases.py fills.
func caffeCases(t *testing.T) string {
	folder := filepath.Join(os.Getenv("OCTANE_TEST_MODELS"), "caffe")
	if _, err := os.Stat(folder); err != nil {
		t.Skip("OCTANE_TEST_MODELS names no folder that internal/caffe/testdata/caffe_cases.py has filled")
	}
	return folder
}

// takeInputs moves a model's inputs out of a case's arrays, and returns them with their shapes.
func takeInputs(model *Model, arrays Tensors) (Tensors, map[string]Profile) {
	inputs, shapes := Tensors{}, map[string]Profile{}
	for _, port := range model.Inputs() {
		x := arrays[port.Name]
		inputs[port.Name], shapes[port.Name] = x, Profile{x.Shape(), x.Shape(), x.Shape()}
		delete(arrays, port.Name)
	}
	return inputs, shapes
}

func requireNear(t *testing.T, got, want Tensors) {
	t.Helper()
	for name, w := range want {
		g, reach := got[name], 1e-3
		if g == nil || !g.Shape().Equal(w.Shape()) {
			t.Fatalf("%s is %v, want %v", name, g, w)
		}
		for i := range w.Len() {
			reach = max(reach, math.Abs(w.Float(i)))
		}
		for i := range w.Len() {
			if !(math.Abs(g.Float(i)-w.Float(i)) <= 1e-4*reach) {
				t.Fatalf("element %d of %s is %v, want %v", i, name, g.Float(i), w.Float(i))
			}
		}
	}
}

func TestCaffeAgreesWithOthers(t *testing.T) {
	for _, path := range must(filepath.Glob(filepath.Join(caffeCases(t), "*.prototxt"))) {
		stem := strings.TrimSuffix(path, ".prototxt")
		t.Run(filepath.Base(stem), func(t *testing.T) {
			model, err := Open(path, ModelOptions{})
			if err != nil {
				t.Fatal(err)
			}
			want := must(npy.Load(stem + ".npz"))
			inputs, shapes := takeInputs(model, want)
			onEachDevice(t, func(r rig) {
				profiles := []map[string]Profile{shapes}
				if x := inputs["data"]; x != nil && !r.simulated() { // again with an open batch and, if the layers allow, size
					open := Profile{x.Shape().With(0, 1), x.Shape(), x.Shape().With(0, 9)}
					if model.Info().Operators["Dense"] == 0 || inputs["im_info"] != nil {
						open.Max[2], open.Max[3] = 400, 400
					}
					profiles = append(profiles, map[string]Profile{"data": open})
				}
				for _, shapes := range profiles {
					engine, err := Build(context.Background(), model, BuildOptions{Options: r.options(), Shapes: shapes})
					if err != nil {
						r.Fatal(err)
					}
					defer engine.Close()
					requireNear(r.TB.(*testing.T), must(engine.Run(context.Background(), inputs)), want)
				}
			})
		})
	}
}

// regions are the rows of Faster R-CNN's outputs.
type regions struct{ boxes, offsets []float32 }

func regionsOf(outputs Tensors, image int) regions {
	return regions{must(Data[float32](outputs["rois"].Rows(image, 1))), must(Data[float32](outputs["bbox_pred"].Rows(image, 1)))}
}

func overlap(a, b []float32) float32 {
	area := func(left, top, right, bottom float32) float32 { return max(0, right-left+1) * max(0, bottom-top+1) }
	common := area(max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3]))
	return common / (area(a[0], a[1], a[2], a[3]) + area(b[0], b[1], b[2], b[3]) - common)
}

// match gives the part of the wanted proposals that have a counterpart, and the relative error of the head on those.
// Rounding changes which of two similar boxes is kept, so rows cannot be compared by their position.
func (got regions) match(want regions, least float32) (found, err float64) {
	const width = 84
	var differences, squares float64
	count := len(want.boxes) / 4
	for i := range count {
		best := 0
		for j := range count {
			if overlap(want.boxes[4*i:], got.boxes[4*j:]) > overlap(want.boxes[4*i:], got.boxes[4*best:]) {
				best = j
			}
		}
		if overlap(want.boxes[4*i:], got.boxes[4*best:]) < least {
			continue
		}
		found++
		for k, w := range want.offsets[width*i:][:width] {
			differences, squares = differences+math.Pow(float64(got.offsets[width*best+k]-w), 2), squares+float64(w*w)
		}
	}
	return found / float64(count), math.Sqrt(differences / squares)
}

func TestFasterRCNN(t *testing.T) {
	folder, data := filepath.Join(caffeCases(t), "faster_rcnn"), os.Getenv("OCTANE_TEST_DATA")
	if _, err := os.Stat(folder); err != nil || data == "" || testing.Short() {
		t.Skip("needs OCTANE_TEST_DATA, the cases made with it, and a minute")
	}
	open := func(spelling string) *Model {
		return must(Open(filepath.Join(data, "caffe/prototxt", spelling+".prototxt"), ModelOptions{Weights: filepath.Join(folder, "vgg16.caffemodel")}))
	}
	want := must(npy.Load(filepath.Join(folder, "rproi.npz")))
	batch := func(size int) Tensors {
		return Tensors{"data": want["data"].Rows(0, size), "im_info": must(NewTensor(Shape{size, 1, 1, 3}, must(Data[float32](want["im_info"].Rows(0, size)))))}
	}
	table := must(ReadTable(filepath.Join(data, "calibration/faster_rcnn_vgg16.table")))
	for _, c := range []struct {
		name, spelling string
		options        BuildOptions
		overlap        float32
		found, err     float64
	}{
		{"fp32", "iplugin", BuildOptions{}, 0.999, 0.99, 1e-3},
		{"fp16", "rproi", BuildOptions{Precision: FP16}, 0.95, 0.9, 0.02},
		{"int8 from a table", "iplugin", BuildOptions{Table: table}, 0.7, 0.8, 0.15},
		{"int8 from images", "rproi", BuildOptions{Calibration: func(yield func(Tensors, error) bool) { yield(batch(2), nil) }}, 0.7, 0.8, 0.15},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.options.MaxBatch = 5
			engine := must(Build(t.Context(), open("faster_rcnn_test_"+c.spelling), c.options))
			defer engine.Close()
			report := engine.Info().Report.String()
			if t.Log(report); strings.HasPrefix(c.name, "int8") && !strings.Contains(report, "INT8 does 100") {
				t.Error("layers were left in floating point")
			}
			for _, size := range []int{1, 2, 5} {
				got := must(engine.Run(t.Context(), batch(size)))
				for image := range size {
					found, err := regionsOf(got, image).match(regionsOf(want, image), c.overlap)
					if result := fmt.Sprintf("image %d of %d: %.3f of the proposals, error %.2g", image, size, found, err); found < c.found || !(err <= c.err) {
						t.Error(result)
					} else {
						t.Log(result)
					}
				}
			}
		})
	}
	t.Run("python", func(t *testing.T) {
		model, want := open("faster_rcnn_vgg16_test"), must(npy.Load(filepath.Join(folder, "python.npz")))
		inputs, shapes := takeInputs(model, want)
		engine := must(Build(t.Context(), model, BuildOptions{Shapes: shapes}))
		defer engine.Close()
		requireNear(t, must(engine.Run(t.Context(), inputs)), want)
	})
}

func TestCaffeFilesAndBatches(t *testing.T) {
	path := filepath.Join(t.TempDir(), "net.PROTOTXT")
	text := `input: "x" input_dim: [10, 1, 2, 2] layer { type: "InnerProduct" bottom: "x" top: "y" inner_product_param { num_output: 3 } }`
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Build(t.Context(), must(Open(path, ModelOptions{})), BuildOptions{}); err == nil || !strings.Contains(err.Error(), "--weights") {
		t.Errorf("without weights: %v", err)
	}
	engine := must(Build(t.Context(), must(Open(path, ModelOptions{Weights: RandomWeights})), BuildOptions{MaxBatch: 2}))
	defer engine.Close()
	for batch, fits := range map[int]bool{1: true, 2: true, 3: false} {
		if _, err := engine.Run(t.Context(), Tensors{"x": must(Zeros(Float32, Shape{batch, 1, 2, 2}))}); fits != (err == nil) {
			t.Errorf("a batch of %d: %v", batch, err)
		}
	}
}

func TestDetectorsStayOnTheGPU(t *testing.T) {
	stem := filepath.Join(caffeCases(t), "faster_rcnn_rproi")
	model, want := must(Open(stem+".prototxt", ModelOptions{})), must(npy.Load(stem+".npz"))
	inputs, shapes := takeInputs(model, want)
	for _, precision := range []Precision{FP16, INT8} {
		r := onGPU(t)
		options := BuildOptions{Options: onCPU(t).options(), Precision: precision, Shapes: shapes, Tolerance: ToleranceOff}
		options.Calibration = func(yield func(Tensors, error) bool) { yield(inputs, nil) }
		built, path := must(Build(t.Context(), model, options)), filepath.Join(t.TempDir(), "engine")
		defer built.Close()
		if err := built.Save(path); err != nil {
			t.Fatal(err)
		}
		engine := must(Load(t.Context(), path, r.options()))
		defer engine.Close()
		for _, layer := range must(engine.Layers(t.Context(), inputs, 0)) {
			if layer.Host {
				t.Errorf("%s: %s runs on the host", precision, layer.Name)
			}
		}
		got, onHost := must(engine.Run(t.Context(), inputs)), must(built.Run(t.Context(), inputs))
		if found, err := regionsOf(got, 1).match(regionsOf(onHost, 1), 0.95); found < 0.95 || !(err < 0.02) {
			t.Errorf("%s: the GPU makes %.3f of the CPU's proposals, with an error of %.2g", precision, found, err)
		}
	}
}
