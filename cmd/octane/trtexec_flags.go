package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/octane/octane"
	"github.com/octane/octane/internal/flags"
)

// needless are trtexec's flags for what Octane always does, or has no use for.
var needless = strings.Fields(`useCudaGraph useSpinWait noTF32 explicitBatch stronglyTyped separateProfileRun verbose
	timingCacheFile noBuilderCache precisionConstraints profilingVerbosity tacticSources avgRuns`)

// trtexecFlags holds what does not map straight onto Octane's own options.
type trtexecFlags struct {
	onnx, deploy, load, save, export  string
	fp16, int8, best                  bool
	skip, noTransfers, dump, profile  bool
	minShapes, optShapes, maxShapes   specs
	shapes, inputs, layers            specs
	inputFormats, outputFormats       []string
	batch, maxBatch, iterations, warm uint
	seconds                           float64
}

func (t *trtexecFlags) add(set *pflag.FlagSet, f *engineFlags) {
	set.StringVar(&t.onnx, "onnx", "", "an ONNX model `FILE`")
	set.StringVar(&t.deploy, "deploy", "", "a Caffe model's .prototxt `FILE`")
	set.StringVar(&f.model.Weights, "model", "", "a Caffe model's weights `FILE`")
	set.StringSliceVar(&f.model.Outputs, "output", nil, "the `NAMES` of the tensors to compute")
	set.StringVar(&t.load, "loadEngine", "", "run an engine `FILE` that Octane built")
	set.StringVar(&t.save, "saveEngine", "", "save the engine in `FILE`")
	set.BoolVar(&t.fp16, "fp16", false, "build in FP16")
	set.BoolVar(&t.int8, "int8", false, "build in INT8, from --calib or the model's own scales")
	set.BoolVar(&t.best, "best", false, "build in INT8 if there is --calib, and otherwise in FP16")
	set.StringVar(&f.cache, "calib", "", "read the calibration cache `FILE`")
	set.Var(&t.layers, "layerPrecisions", "pin layers: `NAME:fp16,...`")
	set.Var(&t.minShapes, "minShapes", "the least `NAME:1x3x224x224,...` that the engine takes")
	set.Var(&t.optShapes, "optShapes", "the `SHAPES` to tune for")
	set.Var(&t.maxShapes, "maxShapes", "the greatest `SHAPES`")
	set.Var(&t.shapes, "shapes", "the `SHAPES` to run with")
	set.UintVar(&t.maxBatch, "maxBatch", 0, "build for batches of 1 to `N`")
	set.UintVar(&t.batch, "batch", 0, "run with batches of `N`")
	set.StringSliceVar(&t.inputFormats, "inputIOFormats", nil, "check that the inputs have these `TYPE:chw,...`")
	set.StringSliceVar(&t.outputFormats, "outputIOFormats", nil, "check that the outputs have these `TYPE:chw,...`")
	set.Func("workspace", "limit a kernel's workspace to `MIB`", flags.Into(&f.build.Workspace, parseSize))
	set.Func("memPoolSize", "the same, as `workspace:MIB`", flags.Into(&f.build.Workspace, func(text string) (int, error) {
		return parseSize(strings.TrimPrefix(text, "workspace:"))
	}))
	set.Func("builderOptimizationLevel", "`LEVEL` 0 times no kernels, 1 to 3 a shortlist, 4 and 5 all", flags.Into(&f.build.Effort, parseLevel))
	f.build.Device = "auto"
	set.Func("device", "a GPU's `NUMBER`, or cpu (default: the first GPU, if there is one)", flags.Into(&f.build.Device, parseDevice))
	set.BoolVar(&t.skip, "skipInference", false, "only build")
	set.BoolVar(&t.skip, "buildOnly", false, "the same")
	set.Var(&t.inputs, "loadInputs", "read inputs from files of raw bytes: `NAME:FILE,...`")
	set.UintVar(&t.warm, "warmUp", 200, "run for `MS` before measuring")
	set.Float64Var(&t.seconds, "duration", 3, "measure for at least `SECONDS`")
	set.UintVar(&t.iterations, "iterations", 10, "measure at least `N` runs")
	set.BoolVar(&t.noTransfers, "noDataTransfers", false, "leave out the copies between host and GPU")
	set.BoolVar(&t.profile, "dumpProfile", false, "print each kernel's time")
	set.BoolVar(&t.dump, "dumpOutput", false, "print the outputs")
	set.StringVar(&t.export, "exportOutput", "", "write the outputs to a JSON `FILE`")
	for _, name := range needless {
		set.String(name, "", "accepted, with no effect")
		set.Lookup(name).NoOptDefVal, set.Lookup(name).Hidden = "true", true
	}
}

func (t *trtexecFlags) precision(hasCache bool) (octane.Precision, error) {
	switch {
	case t.int8 || t.best && hasCache:
		return octane.INT8, nil
	case hasCache:
		return "", errors.New("--calib needs --int8 or --best")
	case t.fp16 || t.best:
		return octane.FP16, nil
	}
	return "", nil
}

// parseSize reads a number of bytes. Zero comes out as one, since to Options it means no limit.
func parseSize(text string) (int, error) {
	number := strings.TrimRight(text, "KMGIBkmgib")
	unit, known := map[string]float64{"": 1 << 20, "B": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}[strings.TrimSuffix(strings.ToUpper(text[len(number):]), "IB")]
	size, err := strconv.ParseFloat(number, 64)
	if err != nil || !known || !(size >= 0) {
		return 0, errors.New("give a size in MiB, or with B, K, M or G")
	}
	return int(min(max(size*unit, 1), math.MaxInt/2)), nil
}

func parseLevel(text string) (octane.Effort, error) {
	switch text {
	case "0":
		return octane.EffortNone, nil
	case "1", "2", "3":
		return octane.EffortDefault, nil
	case "4", "5":
		return octane.EffortExhaustive, nil
	}
	return 0, errors.New("the levels are 0 to 5")
}

func parseDevice(text string) (string, error) {
	if _, err := strconv.Atoi(text); err == nil {
		text = "cuda:" + text
	}
	return text, nil
}

// specs is trtexec's list of NAME:VALUE. Single quotes protect a name, and one * in it stands for anything.
type specs []spec

type spec struct{ name, value string }

// specEntry splits at the last colon, unless that belongs to a Windows drive.
var specEntry = regexp.MustCompile(`^(?:'([^']+)'|([^,']+?)):((?:[A-Za-z]:[\\/])?[^,:]+)(?:,|$)`)

func (s *specs) Set(text string) error {
	for text != "" {
		parts := specEntry.FindStringSubmatch(text)
		if parts == nil {
			return fmt.Errorf("%q is not NAME:VALUE", text)
		}
		*s, text = append(*s, spec{cmp.Or(parts[1], parts[2]), parts[3]}), text[len(parts[0]):]
	}
	return nil
}

func (s *specs) String() string { return "" }

func (s *specs) Type() string { return "list" }

// resolve gives each port its value, if it has one. A name spelled out beats one with *.
func (s specs) resolve(ports []octane.Port) (map[string]string, error) {
	values := map[string]string{}
	for _, entry := range s {
		prefix, suffix, wild := strings.Cut(entry.name, "*")
		var names []string
		found := false
		for _, port := range ports {
			names = append(names, port.Name)
			rest, starts := strings.CutPrefix(port.Name, prefix)
			if port.Name == entry.name || wild && starts && strings.HasSuffix(rest, suffix) {
				if found = true; !wild || values[port.Name] == "" {
					values[port.Name] = entry.value
				}
			}
		}
		if !found {
			return nil, fmt.Errorf("there is no input %q; the inputs are %q", entry.name, names)
		}
	}
	return values, nil
}
