package main

import (
	"github.com/spf13/cobra"

	"github.com/octane/octane/internal/atomicfile"
)

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export MODEL|ENGINE -o OUT.onnx",
		Short: "Write a quantised network as ONNX, in QDQ form",
		Long: `Write a quantised network as ONNX, with QuantizeLinear and DequantizeLinear around its INT8 layers.

ONNX Runtime takes any engine's export. TensorRT takes only signed codes: build with --signed.`,
		Example: `  octane export resnet50.engine -o resnet50.qdq.onnx
  octane export resnet50.onnx --calib images/ --signed -o resnet50.qdq.onnx`,
		Args: cobra.ExactArgs(1),
	}
	out := cmd.Flags().StringP("out", "o", "", "the `OUT.onnx` file to write")
	cobra.CheckErr(cmd.MarkFlagRequired("out"))
	flags := addEngineFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkDestination(*out, args[0], flags.model.Weights, flags.calib, flags.cache); err != nil {
			return err
		}
		engine, err := flags.open(args[0])
		if err != nil {
			return err
		}
		defer engine.Close()
		if err := atomicfile.Write(*out, engine.ExportONNX); err != nil {
			return err
		}
		notef(cmd, "Wrote %s", *out)
		return nil
	}
	return cmd
}
