package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/octane/octane"
	"github.com/octane/octane/dataset"
	"github.com/octane/octane/internal/flags"
	"github.com/octane/octane/preprocess"
)

// engineFlags let a command take either an engine, or a model with the flags that build one.
type engineFlags struct {
	cmd          *cobra.Command
	forModels    *pflag.FlagSet
	model        octane.ModelOptions
	build        octane.BuildOptions
	calib, cache string
	images       imageFlags
	origin       octane.Origin
}

func newEngineFlags(cmd *cobra.Command) *engineFlags {
	f := &engineFlags{cmd: cmd, forModels: pflag.NewFlagSet("build", pflag.ContinueOnError)}
	f.forModels.SortFlags = false
	f.images.init()
	return f
}

func addEngineFlags(cmd *cobra.Command) *engineFlags {
	f := newEngineFlags(cmd)
	flags.AddDevice(cmd.Flags(), &f.build.Options)
	flags.AddBuild(f.forModels, &f.build, &f.calib, &f.cache)
	flags.AddModel(f.forModels, &f.model)
	cmd.Flags().AddFlagSet(f.forModels)
	cmd.Flags().AddFlagSet(f.images.set)
	return f
}

// givenOf names one of a set's flags that is on the command line, if any is.
func givenOf(set *pflag.FlagSet) (name string) {
	set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			name = "--" + flag.Name
		}
	})
	return name
}

func hasExtension(path string, extensions ...string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(path)))
}

// isEngine also goes by the name, so that a damaged engine is reported as one.
func isEngine(path string) bool {
	return octane.IsEngine(path) || hasExtension(path, ".engine", ".plan", ".trt")
}

// open loads an engine, or builds a model. The caller closes the result.
func (f *engineFlags) open(path string) (*octane.Engine, error) {
	if !isEngine(path) {
		return f.buildModel(path)
	}
	if flag := givenOf(f.forModels); flag != "" {
		return nil, fmt.Errorf("%s applies to a model, but %s is an engine that is already built", flag, path)
	}
	engine, err := octane.Load(f.cmd.Context(), path, f.build.Options)
	if err != nil {
		return nil, err
	}
	if flag, stored := givenOf(f.images.set), engine.Info().Preprocess; flag != "" && stored != nil {
		engine.Close()
		return nil, fmt.Errorf("%s cannot change the preprocessing that %s was built with (%v)", flag, path, stored)
	}
	f.origin = engine.Info().Origin
	f.noteDevice(engine)
	return engine, nil
}

func (f *engineFlags) buildModel(path string) (*octane.Engine, error) {
	model, err := octane.Open(path, f.model)
	if err != nil {
		return nil, err
	}
	return f.buildOpened(path, model)
}

func (f *engineFlags) buildOpened(path string, model *octane.Model) (*octane.Engine, error) {
	f.origin = model.Info().Origin
	bar := &progress{w: f.cmd.ErrOrStderr()}
	options, err := f.buildOptions(model, bar)
	if err != nil {
		return nil, err
	}
	engine, err := octane.Build(f.cmd.Context(), model, options)
	if bar.clear(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	f.noteDevice(engine)
	report := engine.Info().Report
	if summary := strings.TrimSpace(report.String()); summary != "" {
		notef(f.cmd, "%s", summary)
	}
	if f.calib != "" && f.cache != "" {
		if err := flags.SaveTable(f.cache, report.Table); err != nil {
			engine.Close()
			return nil, err
		}
	}
	return engine, nil
}

func (f *engineFlags) buildOptions(model *octane.Model, bar *progress) (o octane.BuildOptions, err error) {
	o = f.build
	o.Progress = bar.update
	if f.cache != "" && o.Precision != octane.INT8 && o.Precision != "" {
		return o, fmt.Errorf("--calib-cache holds INT8 ranges, but the precision is %s", o.Precision)
	}
	inputs := flags.Narrowed(model.Inputs(), o)
	if givenOf(f.images.set) != "" {
		if o.Preprocess, err = f.images.spec(inputs, f.origin); err != nil {
			return o, err
		}
	}
	switch {
	case f.calib != "":
		var data *dataset.Set
		if data, err = dataset.Open(f.calib, inputs, f.preprocessing(inputs, &o.Preprocess)); err == nil {
			o.Calibration = data.Tensors()
			o.Progress = func(phase string, done, total int) {
				if total == 0 && done <= data.Len {
					total = data.Len
				}
				bar.update(phase, done, total)
			}
		}
	case f.cache != "":
		o.Table, err = octane.ReadTable(f.cache)
	}
	return o, err
}

// preprocessing returns *spec when images turn up, which it first fills from the flags and defaults if it is nil.
func (f *engineFlags) preprocessing(inputs []octane.Port, spec **preprocess.Spec) dataset.Preprocessing {
	return func() (_ *preprocess.Spec, err error) {
		if *spec != nil {
			return *spec, nil
		}
		if *spec, err = f.images.spec(inputs, f.origin); err == nil && givenOf(f.images.set) == "" {
			notef(f.cmd, "No --preprocess was given, so assuming: %v", *spec)
		}
		return *spec, err
	}
}

// openData finds samples for an engine.
func (f *engineFlags) openData(engine *octane.Engine, path string) (*dataset.Set, error) {
	return dataset.Open(path, engine.Inputs(), f.preprocessingOf(engine))
}

func (f *engineFlags) preprocessingOf(engine *octane.Engine) dataset.Preprocessing {
	return f.preprocessing(engine.Inputs(), new(engine.Info().Preprocess))
}

func (f *engineFlags) noteDevice(engine *octane.Engine) {
	if device := engine.Device(); f.build.Device == "auto" {
		notef(f.cmd, "Using %s: %s", device.Name, device.Description)
	}
}
