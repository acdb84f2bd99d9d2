// Detect runs a Faster R-CNN or an SSD on a picture, and draws what it finds.
//
//	octane build faster_rcnn.prototxt --weights vgg16.caffemodel --calib photos -o detector.engine
//	go run ./examples/detect detector.engine street.jpg boxes.png
//
// The engine must hold its preprocessing: build it from images, or with --preprocess.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/octane/octane"
	"github.com/octane/octane/dataset"
	"github.com/octane/octane/preprocess"
)

func main() {
	if err := run(context.Background(), os.Stdout, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "detect:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, args []string) error {
	flags := flag.NewFlagSet("detect", flag.ContinueOnError)
	least := flags.Float64("score", 0.5, "the least score of a detection")
	classes := flags.String("classes", "", "a `file` with the name of each class on a line, the background first")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() != 3 {
		return errors.New("usage: detect [-score X] [-classes FILE] ENGINE PICTURE OUT.png")
	}
	picture, err := preprocess.Open(flags.Arg(1))
	if err != nil {
		return err
	}
	found, err := detect(ctx, flags.Arg(0), flags.Arg(1), *least)
	if err != nil {
		return err
	}
	var names []string
	if *classes != "" {
		if names, err = dataset.ReadClasses(*classes); err != nil {
			return err
		}
	}
	canvas := newCanvas(picture)
	for _, d := range found {
		label := fmt.Sprintf("class %d: %.2f", d.class, d.score)
		if d.class < len(names) {
			label = fmt.Sprintf("%s: %.2f", names[d.class], d.score)
		}
		fmt.Fprintln(out, label, canvas.mark(d, label))
	}
	return canvas.save(flags.Arg(2))
}

func detect(ctx context.Context, enginePath, picture string, least float64) ([]detection, error) {
	engine, err := octane.Load(ctx, enginePath, octane.Options{})
	if err != nil {
		return nil, err
	}
	defer engine.Close()
	spec := engine.Info().Preprocess
	if spec == nil || len(spec.Crop) > 0 {
		return nil, fmt.Errorf("%s must be built with a --preprocess that shows it the whole picture", enginePath)
	}
	set, err := dataset.Images([]string{picture}, engine.Inputs(), dataset.With(spec))
	if err != nil {
		return nil, err
	}
	for inputs, err := range set.Tensors() {
		if err != nil {
			return nil, err
		}
		outputs, err := engine.Run(ctx, inputs)
		if err != nil {
			return nil, err
		}
		if size := inputs["im_info"]; size != nil {
			return fromRegions(outputs, size.Float(1), size.Float(0), least)
		}
		return fromRows(outputs[engine.Outputs()[0].Name], least)
	}
	return nil, nil
}
