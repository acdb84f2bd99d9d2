// Package flags names and parses the options that the command line and the C library share.
package flags

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/octane/octane"
	"github.com/octane/octane/internal/atomicfile"
)

// AddDevice adds the flags that say where and how an engine runs.
func AddDevice(set *pflag.FlagSet, o *octane.Options) {
	set.StringVar(&o.Device, "device", "auto", "the `DEVICE` to run on: auto, cpu, cuda or cuda:N")
	set.IntVar(&o.Threads, "threads", 0, "use at most `N` CPU threads (default: all cores)")
	set.StringVar(&o.Kernels, "kernels", "", "force a `FAMILY` of kernels, such as portable, avx2, dp4a or mma (default: the device's best)")
	set.Func("effort", "the `LEVEL` of the search for the fastest kernels: none, default or exhaustive", func(text string) error {
		effort, ok := map[string]octane.Effort{"none": octane.EffortNone, "default": octane.EffortDefault, "exhaustive": octane.EffortExhaustive}[text]
		if o.Effort = effort; !ok {
			return errors.New("use none, default or exhaustive")
		}
		return nil
	})
	set.IntVar(&o.TimingRounds, "timing-rounds", 0, "time each candidate GPU kernel `N` times (default: a few)")
	set.IntVar(&o.Workspace, "workspace", 0, "let a GPU kernel use at most `BYTES` of temporary memory (default: no limit)")
}

// AddModel adds the flags that say how a model is read.
func AddModel(set *pflag.FlagSet, o *octane.ModelOptions) {
	set.StringVar(&o.Weights, "weights", "", "a Caffe model's .caffemodel `FILE`, or \"random\" (default: the one named like the .prototxt)")
	set.StringVar(&o.Mean, "mean-file", "", "a Caffe model's mean image, a .binaryproto `FILE`, for the network to subtract")
	set.StringArrayVar(&o.Outputs, "output", nil, "compute the tensor `NAME` in place of the model's outputs; repeatable")
}

// AddBuild adds the flags that say what engine to make. Two of them are paths, for the caller to open.
func AddBuild(set *pflag.FlagSet, o *octane.BuildOptions, calib, cache *string) {
	set.Func("precision", "the layers' `TYPE`: fp32, fp16 or int8 (default: the model's own; int8 with --calib)", Into(&o.Precision, parsePrecision))
	set.StringVar(calib, "calib", "", "calibration `DATA`: a folder or list of images, an .npy or .npz file, or a folder of .npz batches")
	set.StringVar(cache, "calib-cache", "", "TensorRT's calibration table: a `FILE` that is read if given alone, and written with --calib")
	set.StringVar((*string)(&o.Method), "calib-method", "", "the `METHOD` that chooses ranges: error, entropy, minmax or percentile (default error)")
	set.Float64Var(&o.Percentile, "percentile", 0, "the `PERCENT` of values that --calib-method percentile keeps (default 99.99)")
	set.Func("tolerance", fmt.Sprintf("the greatest relative `ERROR` of an output before layers go back to a wider type, or off (default %v)", octane.DefaultTolerance),
		Into(&o.Tolerance, parseTolerance))
	set.Func("layer-precision", "pin a layer's precision, as `NAME=TYPE`; repeatable", byName(&o.Precisions, parsePrecision))
	set.Func("range", "pin the greatest magnitude of an INT8 tensor: `NAME=X`; repeatable", byName(&o.Ranges, parsePositive))
	set.BoolVar(&o.Signed, "signed", false, "use only signed, symmetric INT8 codes, as an export to TensorRT needs")
	set.Func("shape", "an input's `SHAPE`, as NAME=1x3x224x224 or NAME=MIN:OPT:MAX; repeatable", byName(&o.Shapes, octane.ParseProfile))
	set.IntVar(&o.MaxBatch, "max-batch", 0, "give the inputs that have no --shape a batch from 1 to `N`")
	set.Func("label", "store a note of your own in the engine: `NAME=TEXT`; repeatable", func(text string) error {
		name, note, ok := strings.Cut(text, "=")
		if !ok || name == "" {
			return errors.New("give NAME=TEXT")
		}
		if o.Labels == nil {
			o.Labels = map[string]string{}
		}
		o.Labels[name] = note
		return nil
	})
}

// Into makes a parser the function of a flag.
func Into[T any](target *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*target, err = parse(text)
		return err
	}
}

// byName parses NAME=VALUE into a map. It splits at the last "=", since only the name may hold one.
func byName[T any](target *map[string]T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		at := strings.LastIndex(text, "=")
		if at < 1 {
			return errors.New("give NAME=VALUE")
		}
		if *target == nil {
			*target = map[string]T{}
		}
		(*target)[text[:at]], err = parse(text[at+1:])
		return err
	}
}

func parsePrecision(text string) (octane.Precision, error) {
	switch p := octane.Precision(strings.ToLower(text)); p {
	case octane.FP32, octane.FP16, octane.INT8:
		return p, nil
	}
	return "", errors.New("use fp32, fp16 or int8")
}

func parseTolerance(text string) (float64, error) {
	if text == "off" {
		return octane.ToleranceOff, nil
	}
	return parsePositive(text)
}

func parsePositive(text string) (float64, error) {
	if x, err := strconv.ParseFloat(text, 32); err == nil && x > 0 {
		return strconv.ParseFloat(text, 64)
	}
	return 0, fmt.Errorf("%q is not a positive number", text)
}

// Narrowed returns a model's inputs as its engine will have them. Build reports shapes that do not fit.
func Narrowed(inputs []octane.Port, o octane.BuildOptions) []octane.Port {
	for i, input := range inputs {
		p, ok := o.Shapes[input.Name]
		if !ok && o.MaxBatch > 0 && len(input.Shape) > 0 {
			full := input.Shape.With(0, o.MaxBatch)
			p, ok = octane.Profile{Min: full.With(0, 1), Opt: full, Max: full}, true
		}
		if !ok || !p.Contains(p.Opt) || len(p.Opt) != len(input.Shape) {
			continue
		}
		inputs[i].Profile = &p
		for axis, d := range p.Min {
			if input.Shape[axis] = d; d != p.Max[axis] {
				input.Shape[axis] = octane.Unknown
			}
		}
	}
	return inputs
}

// SaveTable writes the file that --calib-cache names.
func SaveTable(path string, table *octane.Table) error {
	if table == nil {
		return errors.New("nothing was calibrated, so there is no table for --calib-cache")
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := w.Write(table.Bytes())
		return err
	})
}
