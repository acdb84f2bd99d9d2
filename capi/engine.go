package main

// #include "bridge.h"
import "C"

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"unsafe"

	"github.com/octane/octane"
	"github.com/octane/octane/internal/flags"
)

func findNetwork[T network](handle C.octane_handle, kind string) T {
	n, ok := find[*described](handle, kind).network.(T)
	if !ok {
		check(fmt.Errorf("%w: %d is not that of %s", errBadHandle, handle, kind))
	}
	return n
}

func findEngine(handle C.octane_engine) *octane.Engine {
	return findNetwork[*octane.Engine](handle, "an engine")
}

//export octane_model_open
func octane_model_open(path *C.const_char, options *C.const_string, model *C.octane_model) C.octane_status {
	return create(model, func() io.Closer { return describe(must(octane.Open(text(path, "the path"), modelOptions(options)))) })
}

//export octane_model_parse
func octane_model_parse(data *C.const_void, size C.size_t, options *C.const_string, model *C.octane_model) C.octane_status {
	return create(model, func() io.Closer {
		return describe(must(octane.Parse(memory(unsafe.Pointer(data), size), modelOptions(options))))
	})
}

//export octane_build
func octane_build(model C.octane_model, options *C.const_string, callbacks *C.const_callbacks, engine *C.octane_engine) C.octane_status {
	return create(engine, func() io.Closer {
		m, j := findNetwork[*octane.Model](model, "a model"), newJob(callbacks)
		o, cache := buildOptions(options, m, j.batches(side{"input", m.Inputs()}))
		o.Progress = j.report
		built := j.run(func(ctx context.Context) (*octane.Engine, error) { return octane.Build(ctx, m, o) })
		if cache != "" {
			if err := flags.SaveTable(cache, built.Info().Report.Table); err != nil {
				check(errors.Join(err, built.Close()))
			}
		}
		return describe(built)
	})
}

//export octane_load
func octane_load(path *C.const_char, options *C.const_string, callbacks *C.const_callbacks, engine *C.octane_engine) C.octane_status {
	return create(engine, func() io.Closer {
		name, o := text(path, "the path"), loadOptions(options)
		return describe(newJob(callbacks).run(func(ctx context.Context) (*octane.Engine, error) { return octane.Load(ctx, name, o) }))
	})
}

//export octane_deserialize
func octane_deserialize(data *C.const_void, size C.size_t, options *C.const_string, callbacks *C.const_callbacks, engine *C.octane_engine) C.octane_status {
	return create(engine, func() io.Closer {
		contents, o := memory(unsafe.Pointer(data), size), loadOptions(options)
		return describe(newJob(callbacks).run(func(ctx context.Context) (*octane.Engine, error) { return octane.LoadBytes(ctx, contents, o) }))
	})
}

//export octane_save
func octane_save(engine C.octane_engine, path *C.const_char) C.octane_status {
	return guard(func() { check(findEngine(engine).Save(text(path, "the path"))) })
}

//export octane_serialize
func octane_serialize(engine C.octane_engine, contents *C.octane_bytes) C.octane_status {
	return guard(func() {
		var file bytes.Buffer
		must(findEngine(engine).WriteTo(&file))
		give(contents, file.Bytes())
	})
}

//export octane_calibration_table
func octane_calibration_table(engine C.octane_engine, table *C.octane_bytes) C.octane_status {
	return guard(func() {
		report := findEngine(engine).Info().Report
		if report == nil || report.Table == nil {
			check(errors.New("only an engine that was just calibrated has a table"))
		}
		give(table, report.Table.Bytes())
	})
}
