package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/octane/octane"
	"github.com/octane/octane/dataset"
)

// accuracy has fractions from 0 to 1.
type accuracy struct {
	Samples     int     `json:"samples"`
	Top1        float64 `json:"top1"`
	Top5        float64 `json:"top5"`
	Predictions []int   `json:"predictions"`
}

func (a accuracy) print(t table) {
	t.rowf("samples\t%d", a.Samples)
	t.rowf("top-1\t%.2f%%", 100*a.Top1)
	t.rowf("top-5\t%.2f%%", 100*a.Top5)
}

func evalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "eval MODEL|ENGINE DATA",
		Short: "Measure a classifier's accuracy on labelled data",
		Long: `Measure top-1 and top-5 accuracy, by the network's first output.

DATA is whatever --calib takes. Classes count from 0. The labels come from --labels, from a list
of images with "FILE LABEL" lines, or from a folder with a subfolder for each class, sorted by name.`,
		Example: "  octane eval resnet50.engine val/ --labels val.txt",
		Args:    cobra.ExactArgs(2),
	}
	var asJSON bool
	labels := cmd.Flags().String("labels", "", "a `FILE` of \"IMAGE LABEL\" lines, or of one label a line in the samples' order")
	addJSONFlag(cmd, &asJSON)
	flags := addEngineFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkFiles(args[1:]); err != nil {
			return err
		}
		engine, err := flags.open(args[0])
		if err != nil {
			return err
		}
		defer engine.Close()
		data, err := flags.openData(engine, args[1])
		switch {
		case err != nil:
			return err
		case data.Len == 0:
			return fmt.Errorf("%s holds no samples", args[1])
		case *labels != "":
			err = data.ReadLabels(*labels)
		case data.Labels == nil:
			err = data.LabelByFolder(classCount(engine.Outputs()[0].Shape))
			if err != nil {
				err = fmt.Errorf("%s has no labels, as %w; give --labels FILE", args[1], err)
			}
		}
		if err != nil {
			return err
		}
		a, err := evaluate(cmd, engine, data)
		if err != nil {
			return err
		}
		return show(cmd, a, asJSON)
	}
	return cmd
}

func classCount(output octane.Shape) int {
	if len(output) > 1 {
		output = output[1:]
	}
	return slices.Max(slices.Concat(output, octane.Shape{0}))
}

func evaluate(cmd *cobra.Command, engine *octane.Engine, data *dataset.Set) (accuracy, error) {
	bar := &progress{w: cmd.ErrOrStderr()}
	defer bar.clear()
	var predictions []int
	top1, top5, name := 0, 0, engine.Outputs()[0].Name
	for batch, err := range data.Batches() {
		if err != nil {
			return accuracy{}, err
		}
		outputs, err := engine.Run(cmd.Context(), batch.Tensors)
		if err != nil {
			return accuracy{}, err
		}
		dropRepeats(outputs, batch)
		rows, err := scoresOf(outputs[name], batch.Samples)
		if err != nil {
			return accuracy{}, fmt.Errorf("eval needs a classifier, but output %q: %w", name, err)
		}
		for _, row := range rows {
			label, best := data.Labels[len(predictions)], row.best(5)
			switch {
			case label >= len(row):
				return accuracy{}, fmt.Errorf("sample %d has label %d, but the classes are 0 to %d", len(predictions), label, len(row)-1)
			case label == best[0]:
				top1++
				fallthrough
			case slices.Contains(best, label):
				top5++
			}
			predictions = append(predictions, best[0])
		}
		bar.update("evaluating", len(predictions), data.Len)
	}
	n := float64(len(predictions))
	return accuracy{len(predictions), float64(top1) / n, float64(top5) / n, predictions}, nil
}
