package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/octane/octane"
	"github.com/octane/octane/dataset"
	"github.com/octane/octane/npy"
)

type runner struct {
	cmd          *cobra.Command
	out, classes string
	top          int
	debug        bool
	engine       *octane.Engine
}

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run MODEL|ENGINE INPUT...",
		Short: "Run a model or an engine on arrays or images",
		Long: `Run a model or an engine.

INPUT is an .npz file whose arrays are named after the inputs, NAME=FILE.npy for each input,
or images and folders of images. For images, a classifier's likeliest classes are printed.`,
		Example: `  octane run model.engine inputs.npz -o outputs.npz
  octane run resnet50.engine cat.jpg --classes imagenet.txt`,
		Args: cobra.MinimumNArgs(2),
	}
	r := runner{cmd: cmd}
	cmd.Flags().StringVarP(&r.out, "out", "o", "", "save the outputs, under their names, in `OUT.npz`")
	cmd.Flags().StringVar(&r.classes, "classes", "", "a `FILE` with the name of each class on a line")
	cmd.Flags().IntVar(&r.top, "top", 5, "print the `N` likeliest classes")
	cmd.Flags().BoolVar(&r.debug, "debug", false, "run one layer at a time, and name the first that fails or yields NaN")
	flags := addEngineFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		if err := checkFiles(args[1:]); err != nil {
			return err
		}
		if err := checkDestination(r.out, args...); err != nil {
			return err
		}
		if r.engine, err = flags.open(args[0]); err != nil {
			return err
		}
		defer r.engine.Close()
		if slices.ContainsFunc(args[1:], dataset.IsArrayName) {
			return r.runArrays(args[1:])
		}
		images, err := openImages(args[1:], r.engine.Inputs(), flags.preprocessingOf(r.engine))
		if err != nil {
			return err
		}
		return r.runImages(images)
	}
	return cmd
}

func (r *runner) compute(ctx context.Context, inputs octane.Tensors) (octane.Tensors, error) {
	if r.debug {
		return r.engine.Debug(ctx, inputs)
	}
	return r.engine.Run(ctx, inputs)
}

func (r *runner) runArrays(args []string) error {
	inputs, err := loadArrays(args, r.engine.Inputs())
	if err != nil {
		return err
	}
	outputs, err := r.compute(r.cmd.Context(), inputs)
	if err != nil {
		return err
	}
	t := newTable(r.cmd.OutOrStdout())
	r.summarize(t, outputs)
	if err := t.Flush(); err != nil || r.out == "" {
		return err
	}
	return npy.SaveArchive(r.out, outputs)
}

func (r *runner) runImages(images *dataset.Set) (err error) {
	var classes []string
	if r.classes != "" {
		if classes, err = dataset.ReadClasses(r.classes); err != nil {
			return err
		}
	}
	t, files, kept := newTable(r.cmd.OutOrStdout()), images.Images, map[string][]*octane.Tensor{}
	for batch, err := range images.Batches() {
		if err != nil {
			return err
		}
		outputs, err := r.compute(r.cmd.Context(), batch.Tensors)
		if err != nil {
			return fmt.Errorf("%s: %w", files[0], err)
		}
		dropRepeats(outputs, batch)
		if err := r.describe(t, files[:batch.Samples], outputs, classes); err != nil {
			return err
		}
		if files = files[batch.Samples:]; r.out != "" {
			for name, output := range outputs {
				kept[name] = append(kept[name], output)
			}
		}
	}
	if r.out == "" {
		return nil
	}
	joined := octane.Tensors{}
	for name, parts := range kept {
		if joined[name], err = parts[0].Append(parts[1:]...); err != nil {
			return fmt.Errorf("output %q: %w; run the images one at a time, or give --resize HxW", name, err)
		}
	}
	return npy.SaveArchive(r.out, joined)
}

// dropRepeats removes from the outputs the rows that only filled up a batch.
func dropRepeats(outputs octane.Tensors, batch dataset.Batch) {
	for name, output := range outputs {
		if shape := output.Shape(); len(shape) > 0 && shape[0] == batch.Rows {
			outputs[name] = output.Rows(0, batch.Samples)
		}
	}
}

func (r *runner) describe(t table, files []string, outputs octane.Tensors, classes []string) error {
	rows, err := scoresOf(outputs[r.engine.Outputs()[0].Name], len(files))
	switch {
	case err != nil || len(outputs) > 1:
		t.rowf("%s", strings.Join(files, ", "))
		r.summarize(t, outputs)
		return t.Flush()
	case classes != nil && len(classes) != len(rows[0]):
		return fmt.Errorf("%s names %d classes, but the network has %d", r.classes, len(classes), len(rows[0]))
	}
	for i, row := range rows {
		t.rowf("%s", files[i])
		probabilities := row.probabilities()
		for _, class := range row.best(r.top) {
			name := strconv.Itoa(class)
			if classes != nil {
				name += "\t" + classes[class]
			}
			t.rowf("  %6.2f%%\t%s", 100*probabilities[class], name)
		}
	}
	return t.Flush()
}

func (r *runner) summarize(t table, outputs octane.Tensors) {
	const listed = 10
	for _, port := range r.engine.Outputs() {
		output := outputs[port.Name]
		if output.Len() <= listed {
			t.rowf("%s\t%v\t%.5g", port.Name, output, valuesOf(output))
			continue
		}
		lo, hi, sum := math.Inf(1), math.Inf(-1), 0.0
		for i := range output.Len() {
			v := output.Float(i)
			lo, hi, sum = min(lo, v), max(hi, v), sum+v
		}
		t.rowf("%s\t%v\tmin %.5g, mean %.5g, max %.5g", port.Name, output, lo, sum/float64(output.Len()), hi)
	}
}
