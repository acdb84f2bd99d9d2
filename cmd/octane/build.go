package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/octane/octane"
)

func buildCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "build MODEL -o ENGINE",
		Short: "Build an engine from an ONNX or Caffe model",
		Example: `  octane build model.onnx -o model.engine --precision fp16
  octane build resnet50.onnx -o resnet50.engine --calib images/ --preprocess torchvision`,
		Args: cobra.ExactArgs(1),
	}
	out := cmd.Flags().StringP("out", "o", "", "the `ENGINE` file to write")
	cobra.CheckErr(cmd.MarkFlagRequired("out"))
	flags := addEngineFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		start := time.Now()
		if err := checkDestination(*out, args[0], flags.model.Weights, flags.calib, flags.cache); err != nil {
			return err
		}
		engine, err := flags.buildModel(args[0])
		if err != nil {
			return err
		}
		defer engine.Close()
		noteHostLayers(cmd, engine)
		if err := cmd.Context().Err(); err != nil {
			return err
		}
		if err := engine.Save(*out); err != nil {
			return err
		}
		info := engine.Info()
		notef(cmd, "Wrote %s (%s, %s of weights) in %.1f s", *out, info.Precision, megabytes(info.WeightBytes), time.Since(start).Seconds())
		return nil
	}
	return cmd
}

// checkDestination refuses, before any long work, a file that cannot be written or is one of the sources.
func checkDestination(path string, sources ...string) error {
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	existing, _ := os.Stat(path)
	for _, source := range sources {
		if info, _ := os.Stat(source); os.SameFile(existing, info) {
			return fmt.Errorf("writing %s would replace one of this command's inputs", path)
		}
	}
	return nil
}

func noteHostLayers(cmd *cobra.Command, engine *octane.Engine) {
	if engine.Device().Name == "cpu" {
		return
	}
	// This fails only where the shapes must come from real inputs, and then nothing is known yet.
	layers, _ := engine.Layers(cmd.Context(), nil, 0)
	for _, layer := range layers {
		if layer.Host {
			notef(cmd, "%s %q runs on the host, not on the GPU", layer.Operator, layer.Name)
		}
	}
}
