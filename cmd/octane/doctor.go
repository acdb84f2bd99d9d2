package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/octane/octane"
	"github.com/octane/octane/dataset"
	"github.com/octane/octane/examples"
	"github.com/octane/octane/npy"
)

// checks give, for each precision, the greatest error allowed, as a part of the scores' range.
var checks = []struct {
	precision octane.Precision
	limit     float64
}{{octane.FP32, 1e-4}, {octane.FP16, 5e-3}, {octane.INT8, 3e-2}}

func doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "List the devices, and test each with a built-in model",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			folder, err := os.MkdirTemp("", "octane-doctor")
			if err != nil {
				return err
			}
			defer os.RemoveAll(folder)
			if err := os.CopyFS(folder, examples.Digits); err != nil {
				return err
			}
			return diagnose(cmd.Context(), newTable(cmd.OutOrStdout()), filepath.Join(folder, "digits"))
		},
	}
}

func diagnose(ctx context.Context, t table, example string) (failure error) {
	t.rowf("Octane %s, %s, %s/%s, %d cores", octane.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	devices, noGPU := octane.Devices()
	for _, device := range devices {
		t.rowf("%s: %s", device.Name, device.Description)
		for _, check := range checks {
			switch difference, err := selfTest(ctx, example, device.Name, check.precision); {
			case ctx.Err() != nil:
				return ctx.Err()
			case err == nil && difference <= check.limit:
				t.rowf("  %s\tok\twithin %.1e of the reference", check.precision, difference)
			default:
				if err == nil {
					err = fmt.Errorf("%.1e from the reference", difference)
				}
				t.rowf("  %s\tFAILED\t%v", check.precision, err)
				failure = errors.New("a self-test failed")
			}
		}
	}
	if noGPU != nil {
		t.rowf("cuda: %v", noGPU)
	}
	return errors.Join(failure, t.Flush())
}

// selfTest returns how far the example's scores lie from ONNX Runtime's, as a part of their range.
func selfTest(ctx context.Context, example, device string, precision octane.Precision) (float64, error) {
	model, err := octane.Open(filepath.Join(example, "model.onnx"), octane.ModelOptions{})
	if err != nil {
		return 0, err
	}
	calibration, errCalibration := dataset.Open(filepath.Join(example, "calib.npz"), model.Inputs(), nil)
	inputs, errInputs := dataset.Load(filepath.Join(example, "test.npz"), model.Inputs())
	want, errWant := npy.Load(filepath.Join(example, "onnxruntime.npz"))
	if err := errors.Join(errCalibration, errInputs, errWant); err != nil {
		return 0, err
	}
	// The guard is off, or it would hide a broken kernel by going back to a wider type.
	options := octane.BuildOptions{Device: device, Precision: precision, Tolerance: octane.ToleranceOff}
	if precision == octane.INT8 {
		options.Calibration = calibration.Tensors()
	}
	engine, err := octane.Build(ctx, model, options)
	if err != nil {
		return 0, err
	}
	defer engine.Close()
	got, err := engine.Run(ctx, inputs)
	if err != nil {
		return 0, err
	}
	return relativeDifference(got["scores"], want["scores"]), nil
}

// relativeDifference is the greatest difference between two tensors, over the second one's range.
func relativeDifference(got, want *octane.Tensor) float64 {
	if !got.Shape().Equal(want.Shape()) {
		return math.Inf(1)
	}
	worst, lo, hi := 0.0, math.Inf(1), math.Inf(-1)
	for i := range want.Len() {
		v := want.Float(i)
		worst, lo, hi = max(worst, math.Abs(got.Float(i)-v)), min(lo, v), max(hi, v)
	}
	return worst / (hi - lo)
}
