package main

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/spf13/cobra"

	"github.com/octane/octane"
	"github.com/octane/octane/dataset"
	"github.com/octane/octane/internal/atomicfile"
	"github.com/octane/octane/internal/flags"
	"github.com/octane/octane/internal/page"
)

const comparisonRuns = 10

type comparison struct {
	*octane.Comparison
	Layers []octane.Layer `json:"layers"`
	top    int
}

func (c comparison) print(t table) {
	tensors := slices.Clone(c.Tensors)
	slices.SortStableFunc(tensors, func(a, b octane.ComparedTensor) int { return cmp.Compare(b.Error, a.Error) })
	if c.top > 0 && c.top < len(tensors) {
		tensors = tensors[:c.top]
	}
	t.rowf("error\town error\tcosine\tclipped\ttype\toperator\tlayer")
	for _, x := range tensors {
		t.rowf("%.4f\t%.4f\t%.5f\t%.4f%%\t%v\t%s\t%s", x.Error, x.OwnError, x.Cosine, 100*x.Clipped, x.Type, x.Operator, x.Layer)
	}
	if rest := len(c.Tensors) - len(tensors); rest > 0 {
		t.rowf("and %d more, which --top 0 lists", rest)
	}
	t.rowf("\nOn %d samples:", c.Samples)
	for _, a := range c.Outputs {
		t.rowf("  %q: %v", a.Output, a)
	}
}

func compareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compare MODEL ENGINE DATA",
		Short: "Show each layer's error against the float model, worst first",
		Long: `Run an engine beside its float model, and show the error of each layer's result.

DATA is whatever --calib takes. An error is the root mean square of the difference, over the standard
deviation of the float values. "error" includes what earlier layers lost; "own error" is what storing
the exact values in the layer's type would lose.`,
		Example: "  octane compare resnet50.onnx resnet50.engine images/ --html report.html",
		Args:    cobra.ExactArgs(3),
	}
	var asJSON bool
	var result comparison
	html := cmd.Flags().String("html", "", "also write a page with charts and histograms to `FILE`")
	samples := cmd.Flags().Int("samples", 64, "stop after `N` samples, or at the end of the data if 0")
	cmd.Flags().IntVar(&result.top, "top", 20, "list the `N` worst layers, or all if 0")
	addJSONFlag(cmd, &asJSON)
	f := newEngineFlags(cmd)
	flags.AddDevice(cmd.Flags(), &f.build.Options)
	flags.AddModel(cmd.Flags(), &f.model)
	cmd.Flags().AddFlagSet(f.images.set)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := cmp.Or(checkFiles(args), checkDestination(*html, args...)); err != nil {
			return err
		}
		if !isEngine(args[1]) {
			return fmt.Errorf("%s is not an engine; give the model first, and then the engine built from it", args[1])
		}
		model, err := octane.Open(args[0], f.model)
		if err != nil {
			return err
		}
		engine, err := f.open(args[1])
		if err != nil {
			return err
		}
		defer engine.Close()
		data, err := f.openData(engine, args[2])
		if err != nil {
			return err
		}
		if err := result.measure(cmd, model, engine, data, cmp.Or(max(*samples, 0), data.Len)); err != nil {
			return err
		}
		if *html != "" {
			about := page.Comparison{Comparison: result.Comparison, Layers: result.Layers, Model: args[0], Engine: args[1], Device: engine.Device().Description}
			if err := atomicfile.Write(*html, about.Write); err != nil {
				return err
			}
		}
		return show(cmd, result, asJSON)
	}
	return cmd
}

func (c *comparison) measure(cmd *cobra.Command, model *octane.Model, engine *octane.Engine, data *dataset.Set, samples int) (err error) {
	bar := &progress{w: cmd.ErrOrStderr()}
	defer bar.clear()
	if c.Comparison, err = engine.Compare(cmd.Context(), model, firstSamples(data, samples, bar)); err != nil {
		return err
	}
	for batch, err := range data.Tensors() {
		if err == nil {
			c.Layers, err = engine.Layers(cmd.Context(), batch, comparisonRuns)
		}
		return err
	}
	return nil
}

func firstSamples(data *dataset.Set, samples int, bar *progress) iter.Seq2[octane.Tensors, error] {
	return func(yield func(octane.Tensors, error) bool) {
		done := 0
		for batch, err := range data.Batches() {
			if done += batch.Samples; !yield(batch.Tensors, err) || done >= samples {
				return
			}
			bar.update("comparing", done, min(samples, data.Len))
		}
	}
}
