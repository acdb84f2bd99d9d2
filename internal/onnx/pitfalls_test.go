package onnx_test

import (
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/octane/octane"
	"github.com/octane/octane/internal/tensor"
)

// TestPitfalls holds faults that users have reported of other engines.
func TestPitfalls(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, options octane.Options) {
		for name, test := range map[string]func(*testing.T, octane.BuildOptions){
			"FP16 overflow in statistics":   overflowInStatistics,
			"zero throughout calibration":   zeroInCalibration,
			"calibration with open sizes":   calibrationWithOpenSizes,
			"samples of differing shapes":   samplesOfDifferingShapes,
			"invented ranges":               inventedRanges,
			"16-bit saturation":             saturation,
			"zero points":                   zeroPoints,
			"window that starts in padding": windowInPadding,
			"resize coordinates":            resizeCoordinates,
			"one context on many threads":   manyThreads,
			"empty tensors":                 emptyTensors,
			"binding order":                 bindingOrder,
			"floats passed as indices":      floatsAsIndices,
			"phase of silence":              phaseOfSilence,
		} {
			t.Run(name, func(t *testing.T) { test(t, octane.BuildOptions{Options: options}) })
		}
	})
}

func normal(seed uint64, scale float64, shape ...int) *tensor.Tensor {
	random, x := rand.New(rand.NewPCG(seed, 0)), tensor.New(tensor.Float32, shape)
	for i := range x.Len() {
		x.SetFloat(i, scale*random.NormFloat64())
	}
	return x
}

// calibrated asks for INT8 throughout, on samples of the input "x".
func calibrated(options octane.BuildOptions, samples ...*tensor.Tensor) octane.BuildOptions {
	options.Tolerance = octane.ToleranceOff
	options.Calibration = func(yield func(octane.Tensors, error) bool) {
		for _, x := range samples {
			if !yield(octane.Tensors{"x": x}, nil) {
				return
			}
		}
	}
	return options
}

func overflowInStatistics(t *testing.T, options octane.BuildOptions) {
	const width = 256
	x, want := normal(1, 100, 1, width), tensor.New(tensor.Float32, tensor.Shape{1, width})
	var mean, variance float64
	for i := range width {
		mean += x.Float(i) / width
	}
	for i := range width {
		variance += math.Pow(x.Float(i)-mean, 2) / width
	}
	identity := tensor.New(tensor.Float32, tensor.Shape{width, width})
	for i := range width {
		want.SetFloat(i, (x.Float(i)-mean)/math.Sqrt(variance))
		identity.SetFloat(i*width+i, 1)
	}
	for _, spelled := range []bool{false, true} {
		m := newModel()
		// Products before and after make the builder store the tensors between them as float16.
		h := m.node("MatMul", nil, m.input("x", tensor.Float32, 1, width), m.constant(identity))
		y := m.node("LayerNormalization", attributes{"epsilon": 1e-12}, h, m.constant(filled[float32](1, width)))
		if last := m.constant(tensor.OfInts(-1)); spelled {
			centred := m.node("Sub", nil, h, m.node("ReduceMean", nil, h, last))
			spread := m.node("ReduceMean", nil, m.node("Pow", nil, centred, m.constant(tensor.Scalar[float32](2))), last)
			y = m.node("Div", nil, centred, m.node("Sqrt", nil, m.node("Add", nil, spread, m.constant(tensor.Scalar[float32](1e-12)))))
		}
		options.Precision, options.Tolerance = octane.FP16, octane.ToleranceOff
		expect(t, m.output(m.node("MatMul", nil, y, m.constant(identity))).build(t, options), want, 5e-3, x)
	}
}

func zeroInCalibration(t *testing.T, options octane.BuildOptions) {
	m, x := newModel(), normal(1, 1, 1, 16, 5, 5)
	y := m.node("Conv", nil, m.input("x", tensor.Float32, x.Shape()...), m.constant(filled[float32](0, 16, 16, 1, 1)), m.constant(filled[float32](-1, 16)))
	y = m.node("Conv", nil, m.node("Relu", nil, y), m.constant(normal(2, 1, 16, 16, 1, 1)), m.constant(filled[float32](0.5, 16)))
	expect(t, m.output(y).build(t, calibrated(options, x)), filled[float32](0.5, x.Shape()...), 1e-3, x)
}

// likeFloat requires an INT8 engine to come near to what the model gives in float32.
func likeFloat(t *testing.T, m *model, options octane.BuildOptions, within float64, inputs ...*tensor.Tensor) {
	t.Helper()
	engine, exact := m.build(t, options), m.build(t, octane.BuildOptions{Device: "cpu"})
	for _, x := range inputs {
		want := must(runInOrder(t, exact, x))[0]
		if expect(t, engine, want, within, x); slices.Equal(must(runInOrder(t, engine, x))[0].Bytes(), want.Bytes()) {
			t.Error("nothing was quantised")
		}
	}
}

func calibrationWithOpenSizes(t *testing.T, options octane.BuildOptions) {
	m, window := newModel(), attributes{"strides": []int64{2, 2}, "pads": []int64{1, 1, 1, 1}}
	y := m.node("Conv", window, m.input("x", tensor.Float32, 1, 3, tensor.Unknown, tensor.Unknown), m.constant(normal(1, 0.2, 16, 3, 3, 3)))
	m.output(m.node("Conv", window, m.node("Relu", nil, y), m.constant(normal(2, 0.1, 16, 16, 3, 3))))
	options.Shapes = map[string]octane.Profile{"x": must(octane.ParseProfile("1x3x32x32:1x3x480x480:1x3x544x960"))}
	var images []*tensor.Tensor
	for _, size := range [][2]int{{32, 32}, {480, 480}, {544, 960}, {77, 131}} {
		image := normal(3, 1, 1, 3, size[0], size[1])
		for i := range image.Len() {
			image.SetFloat(i, math.Tanh(image.Float(i))) // no larger image has larger values
		}
		images = append(images, image)
	}
	likeFloat(t, m, calibrated(options, images[1]), 0.3, images...)
}

func samplesOfDifferingShapes(t *testing.T, options octane.BuildOptions) {
	m := newModel()
	m.output(m.node("MatMul", nil, m.input("x", tensor.Float32, 1, tensor.Unknown, 8), m.constant(normal(1, 0.3, 8, 32))))
	// Whichever sample has the large values, they are clipped unless it counts.
	for loud := range 3 {
		var samples []*tensor.Tensor
		for i, length := range []int{3, 7, 12} {
			samples = append(samples, normal(2, map[bool]float64{true: 10, false: 1}[i == loud], 1, length, 8))
		}
		likeFloat(t, m, calibrated(options, samples...), 0.6, samples...)
	}
}

func inventedRanges(t *testing.T, options octane.BuildOptions) {
	m := newModel()
	m.output(m.node("MatMul", nil, m.input("x", tensor.Float32, 1, 8), m.constant(normal(1, 1, 8, 8))))
	options.Precision = octane.INT8
	_, err := build(t, writeFile(t, "model.onnx", m.bytes()), options)
	wantError(t, err, "calibration")
	missing := filepath.Join(t.TempDir(), "missing.cache")
	_, err = octane.ReadTable(missing)
	wantError(t, err, missing)
	cut := writeFile(t, "cut.cache", []byte("TRT-8601-EntropyCalibration2\nx: 3c010a14\nMatMul0: 3c0"))
	_, err = octane.ReadTable(cut)
	wantError(t, err, cut, "3")
}

func saturation(t *testing.T, options octane.BuildOptions) {
	square := tensor.Shape{3, 3}
	a, b := tensor.Of(square, []uint8{238, 115, 94, 245, 111, 102, 158, 225, 48}), tensor.Of(square, []int8{25, 36, 125, 42, -123, 76, -81, -86, 35})
	want := tensor.Of(square, []int32{12100, 1951, 40214, 11745, 2293, 41351, 18030, -10919, 36548})
	for _, weights := range []bool{true, false} {
		m := newModel()
		left, right := m.input("a", tensor.Uint8, square...), m.constant(b)
		if !weights {
			right = m.input("b", tensor.Int8, square...)
		}
		m.output(m.node("MatMulInteger", nil, left, right, m.constant(tensor.Scalar[uint8](42)), m.constant(tensor.Scalar[int8](-26))))
		for _, options.Kernels = range []string{"", "avx2", "portable"} {
			if _, err := build(t, writeFile(t, "model.onnx", m.bytes()), options); err == nil || options.Kernels == "" {
				expect(t, m.build(t, options), want, 0, a, b)
			}
		}
	}
}

func zeroPoints(t *testing.T, options octane.BuildOptions) {
	for _, zero := range []uint8{128, 37} {
		m := newModel()
		grid := []string{m.constant(tensor.Scalar[float32](0.1)), m.constant(tensor.Scalar(zero))}
		codes := m.node("QuantizeLinear", nil, m.input("x", tensor.Float32, 1, 16, 2, 3), grid[0], grid[1])
		weights := m.node("DequantizeLinear", nil, m.constant(filled[int8](2, 16, 16, 3, 3)), m.constant(tensor.Scalar[float32](1.0/32)))
		m.output(m.node("Conv", attributes{"pads": []int64{1, 1, 1, 1}}, m.node("DequantizeLinear", nil, codes, grid[0], grid[1]), weights))
		// Each output is minus the number of taps that lie inside the image.
		want := tensor.Of(tensor.Shape{1, 16, 2, 3}, slices.Repeat([]float32{-4, -6, -4}, 32))
		expect(t, m.build(t, options), want, 1e-4, filled[float32](-1, 1, 16, 2, 3))
	}
}

func windowInPadding(t *testing.T, options octane.BuildOptions) {
	m, three := newModel(), []int64{3, 3, 3}
	window := attributes{"kernel_shape": three, "strides": three, "pads": []int64{1, 1, 1, 1, 1, 1}, "ceil_mode": 1}
	m.output(m.node("MaxPool", window, m.input("x", tensor.Float32, 1, 2, 3, 6, 5)))
	expect(t, m.build(t, options), filled[float32](-7, 1, 2, 2, 3, 2), 0, filled[float32](-7, 1, 2, 3, 6, 5))
}

func resizeCoordinates(t *testing.T, options octane.BuildOptions) {
	for mode, want := range map[string]*tensor.Tensor{
		"half_pixel":    vector[float32](0, 0.25, 0.75, 1),
		"asymmetric":    vector[float32](0, 0.5, 1, 1),
		"align_corners": vector[float32](0, 1.0/3, 2.0/3, 1),
	} {
		m := newModel()
		how := attributes{"mode": "linear", "coordinate_transformation_mode": mode}
		m.output(m.node("Resize", how, m.input("x", tensor.Float32, 2), "", "", m.constant(tensor.OfInts(4))))
		expect(t, m.build(t, options), want, 1e-7, vector[float32](0, 1))
	}
}

func manyThreads(t *testing.T, options octane.BuildOptions) {
	m := newModel()
	y := m.node("MatMul", nil, m.input("x", tensor.Float32, 1, 8), m.constant(filled[float32](1, 8, 8)))
	y = m.node("MatMul", nil, m.node("Relu", nil, y), m.constant(filled[float32](1, 8, 8)))
	shared := must(m.output(y).build(t, options).NewContext())
	defer shared.Close()
	var threads sync.WaitGroup
	for thread := range 8 {
		threads.Go(func() {
			x, want := filled(float32(thread), 1, 8), filled(float32(64*thread), 1, 8)
			for range 1000 {
				got := filled[float32](-1, 1, 8)
				err := shared.Run(t.Context(), []*tensor.Tensor{x}, []*tensor.Tensor{got})
				if err != nil || !slices.Equal(got.Bytes(), want.Bytes()) {
					t.Errorf("thread %d got %v, %v", thread, got.Ints(), err)
					return
				}
			}
		})
	}
	threads.Wait()
}

func emptyTensors(t *testing.T, options octane.BuildOptions) {
	m := newModel()
	boxes, half := m.input("boxes", tensor.Float32, 1, 2, 4), m.constant(vector[float32](0.5))
	kept := m.node("NonMaxSuppression", nil, boxes, m.input("scores", tensor.Float32, 1, 1, 2), m.constant(tensor.OfInts(5)), half, half)
	m.output(m.node("Gather", attributes{"axis": 1}, boxes, m.node("Gather", attributes{"axis": 1}, kept, m.constant(tensor.Scalar[int64](2)))))
	engine, both := m.build(t, options), tensor.Of(tensor.Shape{1, 2, 4}, []float32{0, 0, 1, 1, 5, 5, 6, 6})
	expect(t, engine, filled[float32](0, 1, 0, 4), 0, both, filled[float32](0.1, 1, 1, 2))
	expect(t, engine, both, 0, both, filled[float32](0.9, 1, 1, 2))

	m = newModel()
	y := m.node("Conv", nil, m.input("x", tensor.Float32, tensor.Unknown, 2, 3, 3), m.constant(filled[float32](1, 4, 2, 2, 2)))
	engine = m.output(m.node("Softmax", nil, m.node("Flatten", nil, m.node("GlobalAveragePool", nil, y)))).build(t, options)
	for _, batch := range []int{0, 2} {
		expect(t, engine, filled[float32](0.25, batch, 4), 1e-6, filled[float32](1, batch, 2, 3, 3))
	}
}

func bindingOrder(t *testing.T, options octane.BuildOptions) {
	m := newModel()
	z, a, middle := m.input("z", tensor.Float32, 1), m.input("a", tensor.Float32, 1), m.input("m", tensor.Float32, 1)
	m.output(m.node("Sub", nil, m.node("Div", nil, middle, a), z))
	expect(t, m.build(t, options), vector[float32](3), 0, vector[float32](1), vector[float32](2), vector[float32](8))
}

func floatsAsIndices(t *testing.T, options octane.BuildOptions) {
	m := newModel()
	places := m.node("Cast", attributes{"to": 7}, m.input("coors", tensor.Int32, 1))
	m.output(m.node("ScatterElements", nil, m.constant(filled[float32](0, 3)), places, m.input("x", tensor.Float32, 1)))
	engine := m.build(t, options)
	_, err := runInOrder(t, engine, vector(int32(math.Float32bits(1))), vector[float32](5))
	wantError(t, err, "ScatterElements1", "1065353216", "-3 to 2", "float32 1")
	expect(t, engine, vector[float32](0, 5, 0), 0, vector[int32](1), vector[float32](5))
}

func phaseOfSilence(t *testing.T, options octane.BuildOptions) {
	m, four := newModel(), tensor.Shape{4}
	m.output(m.node("Atan", nil, m.node("Div", nil, m.input("y", tensor.Float32, 4), m.input("x", tensor.Float32, 4))))
	y, x := tensor.Of(four, []float32{0, 0, -3, 2}), tensor.Of(four, []float32{0, 5, 0, 2})
	expect(t, m.build(t, options), tensor.Of(four, []float32{0, 0, -math.Pi / 2, math.Pi / 4}), 1e-6, y, x)
}
