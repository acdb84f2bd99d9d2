package octane_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/octane/octane"
	"github.com/octane/octane/npy"
	"github.com/octane/octane/preprocess"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// digits builds the bundled classifier for batches of one to eight.
func digits() *octane.Engine {
	model, err := octane.Open("examples/digits/model.onnx", octane.ModelOptions{})
	check(err)
	profile, err := octane.ParseProfile("1x1x16x16:4x1x16x16:8x1x16x16")
	check(err)
	engine, err := octane.Build(context.Background(), model, octane.BuildOptions{Shapes: map[string]octane.Profile{"image": profile}})
	check(err)
	return engine
}

// seven is a picture of that digit, as a batch of one.
func seven() *octane.Tensor {
	img, err := preprocess.Open("examples/digits/seven.png")
	check(err)
	t, err := preprocess.Spec{Color: preprocess.Grey, Scale: []float32{1.0 / 255}}.Apply(img, octane.Float32)
	check(err)
	return t
}

func best(scores *octane.Tensor) int {
	values, err := octane.Data[float32](scores)
	check(err)
	return slices.Index(values, slices.Max(values))
}

// Calibrate a model to INT8, save the engine, load it and run it.
func Example() {
	ctx := context.Background()
	model, err := octane.Open("examples/digits/model.onnx", octane.ModelOptions{})
	check(err)
	built, err := octane.Build(ctx, model, octane.BuildOptions{
		Calibration: func(yield func(octane.Tensors, error) bool) { yield(npy.Load("examples/digits/calib.npz")) },
	})
	check(err)
	defer built.Close()

	folder, err := os.MkdirTemp("", "octane")
	check(err)
	defer os.RemoveAll(folder)
	path := filepath.Join(folder, "digits.engine")
	check(built.Save(path))

	engine, err := octane.Load(ctx, path, octane.Options{})
	check(err)
	defer engine.Close()
	outputs, err := engine.Run(ctx, octane.Tensors{"image": seven()})
	check(err)
	fmt.Println(engine.Info().Precision, best(outputs["scores"]))
	// Output: int8 7
}

func ExampleEngine_Run_mistakes() {
	engine := digits()
	defer engine.Close()
	for _, inputs := range []octane.Tensors{{"input": seven()}, {"image": seven().Convert(octane.Float64)}} {
		_, err := engine.Run(context.Background(), inputs)
		fmt.Println(err)
	}
	// Output:
	// there is no input "input"; the inputs are ["image"]
	// input "image" is float64, but the model takes float32; convert the data to float32
}

// Run on buffers and a stream of one's own. The same code works on a GPU and on the CPU.
func ExampleContext_Enqueue() {
	ctx, engine, image := context.Background(), digits(), seven()
	defer engine.Close()
	stream, err := engine.Device().NewStream()
	check(err)
	defer stream.Close()
	c, err := engine.NewContext()
	check(err)
	defer c.Close()
	buffers, err := c.Alloc(nil) // large enough for the whole profile
	check(err)
	defer buffers.Close()

	check(c.SetShape("image", image.Shape()))
	ports, err := c.Outputs(ctx)
	check(err)
	scores, err := octane.Zeros(ports[0].DType, ports[0].Shape)
	check(err)

	check(stream.Upload(buffers["image"], image))
	check(c.Enqueue(ctx, stream))
	check(stream.Download(scores, buffers["scores"]))
	fmt.Println(scores, best(scores))
	// Output: float32 1x10 7
}

// scale multiplies a float32 tensor by its attribute "factor".
type scale struct{}

func (scale) Infer(_ octane.Attributes, inputs []octane.Operand) ([]octane.Operand, error) {
	if len(inputs) != 1 || inputs[0].DType != octane.Float32 {
		return nil, errors.New("it takes one float32 tensor")
	}
	return inputs, nil
}

func (scale) Compute(attributes octane.Attributes, inputs, outputs []*octane.Tensor) error {
	x, _ := octane.Data[float32](inputs[0])
	y, _ := octane.Data[float32](outputs[0])
	factor := attributes.Float("factor", 1)
	for i := range x {
		y[i] = factor * x[i]
	}
	return nil
}

var registered = octane.RegisterOperator("com.example.Scale", scale{})

func ExampleRegisterOperator() {
	check(registered)
	model, err := octane.Open("testdata/scale.onnx", octane.ModelOptions{}) // y = Scale(x), with a factor of 2.5
	check(err)
	engine, err := octane.Build(context.Background(), model, octane.BuildOptions{})
	check(err)
	defer engine.Close()
	x, err := octane.NewTensor(octane.Shape{3}, []float32{1, 2, 4})
	check(err)
	outputs, err := engine.Run(context.Background(), octane.Tensors{"x": x})
	check(err)
	fmt.Println(octane.Data[float32](outputs["y"]))
	// Output: [2.5 5 10] <nil>
}
