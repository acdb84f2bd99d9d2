package main

// #include "bridge.h"
import "C"

import (
	"errors"
	"fmt"
	"iter"
	"strings"
	"unsafe"

	"github.com/spf13/pflag"

	"github.com/octane/octane"
	"github.com/octane/octane/dataset"
	"github.com/octane/octane/internal/flags"
	"github.com/octane/octane/preprocess"
)

// parseOptions sets the flags that declare adds.
func parseOptions(options *C.const_string, declare func(*pflag.FlagSet)) {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	declare(set)
	for ; options != nil && *options != nil; options = (*C.const_string)(unsafe.Add(unsafe.Pointer(options), unsafe.Sizeof(*options))) {
		name, value, ok := strings.Cut(C.GoString(*options), "=")
		flag := set.Lookup(name)
		if flag == nil || !ok {
			var names []string
			set.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
			check(fmt.Errorf("%q is not NAME=VALUE for one of these options: %s", C.GoString(*options), strings.Join(names, ", ")))
		}
		if err := flag.Value.Set(value); err != nil {
			check(fmt.Errorf("option %s: %w", name, err))
		}
	}
}

func modelOptions(options *C.const_string) (o octane.ModelOptions) {
	parseOptions(options, func(set *pflag.FlagSet) { flags.AddModel(set, &o) })
	return o
}

func loadOptions(options *C.const_string) (o octane.Options) {
	parseOptions(options, func(set *pflag.FlagSet) { flags.AddDevice(set, &o) })
	return o
}

// buildOptions also returns the path to which the table is to be written, if any.
func buildOptions(options *C.const_string, m *octane.Model, batches iter.Seq2[octane.Tensors, error]) (o octane.BuildOptions, cache string) {
	var calib, preset string
	parseOptions(options, func(set *pflag.FlagSet) {
		flags.AddDevice(set, &o.Options)
		flags.AddBuild(set, &o, &calib, &cache)
		set.StringVar(&preset, "preprocess", "", "")
		set.Func("table", "", flags.Into(&o.Table, func(text string) (*octane.Table, error) { return octane.ParseTable(strings.NewReader(text)) }))
	})
	inputs := flags.Narrowed(m.Inputs(), o)
	if preset != "" && len(inputs) > 0 {
		o.Preprocess = new(must(must(preprocess.Preset(preset, inputs[0].Shape)).For(inputs[0].Shape)))
	}
	switch o.Calibration = batches; {
	case cache != "" && o.Precision != "" && o.Precision != octane.INT8:
		check(fmt.Errorf("calib-cache holds INT8 ranges, but the precision is %s", o.Precision))
	case calib != "" && batches != nil:
		check(errors.New("give calibration data by the option calib or by next_batch, not both"))
	case calib != "":
		o.Calibration = must(dataset.Open(calib, inputs, func() (*preprocess.Spec, error) {
			if o.Preprocess == nil {
				return nil, errors.New("images need the option preprocess: torchvision, caffe, unit or raw")
			}
			return o.Preprocess, nil
		})).Tensors()
	case cache != "" && batches == nil:
		o.Table, cache = must(octane.ReadTable(cache)), ""
	}
	return o, cache
}
