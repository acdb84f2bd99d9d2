package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/octane/octane"
	"github.com/octane/octane/internal/atomicfile"
)

type trtexec struct {
	trtexecFlags
	*engineFlags
}

func trtexecCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trtexec",
		Short: "Build and time an engine, with the flags of TensorRT's trtexec",
		Long: "Build and time an engine, with the flags of TensorRT's trtexec.\n\nThese are accepted, and change nothing: --" +
			strings.Join(needless, ", --") + ".",
		Example: "  octane trtexec --onnx=model.onnx --fp16 --shapes=input:8x3x224x224 --saveEngine=model.engine",
		Args:    cobra.NoArgs,
	}
	t := trtexec{engineFlags: newEngineFlags(cmd)}
	t.add(cmd.Flags(), t.engineFlags)
	cmd.MarkFlagsOneRequired("onnx", "deploy", "loadEngine")
	cmd.MarkFlagsMutuallyExclusive("onnx", "deploy", "loadEngine")
	cmd.RunE = func(*cobra.Command, []string) error {
		out := newTable(cmd.OutOrStdout())
		err := t.execute(out)
		verdict := "PASSED"
		if err != nil {
			verdict = "FAILED"
		}
		out.rowf("&&&& %s Octane.trtexec [Octane %s]", verdict, octane.Version())
		return errors.Join(err, out.Flush())
	}
	return cmd
}

func (t *trtexec) execute(out table) error {
	engine, err := t.obtain()
	if err != nil {
		return err
	}
	defer engine.Close()
	if err := errors.Join(checkFormats(t.inputFormats, engine.Inputs()), checkFormats(t.outputFormats, engine.Outputs())); err != nil {
		return err
	}
	if t.save != "" {
		if err := engine.Save(t.save); err != nil {
			return err
		}
	}
	if t.skip {
		return nil
	}
	inputs, err := t.makeInputs(engine)
	if err != nil {
		return err
	}
	s := stopwatch{warmup: time.Duration(t.warm) * time.Millisecond, duration: time.Duration(t.seconds * float64(time.Second)), leastRuns: int(t.iterations)}
	b, err := s.benchmark(t.cmd.Context(), engine, inputs, t.profile, 0)
	if err != nil {
		return err
	}
	t.summarize(out, b)
	return t.report(out, engine, inputs)
}

func (t *trtexec) obtain() (engine *octane.Engine, err error) {
	path := cmp.Or(t.load, t.onnx, t.deploy)
	if err := errors.Join(checkDestination(t.save, path, t.model.Weights, t.cache), checkDestination(t.export, path)); err != nil {
		return nil, err
	}
	if t.load != "" {
		if engine, err = octane.Load(t.cmd.Context(), path, t.build.Options); err == nil {
			t.noteDevice(engine)
		}
		return engine, err
	}
	if t.build.Precision, err = t.precision(t.cache != ""); err != nil {
		return nil, err
	}
	t.build.MaxBatch, t.build.Precisions = int(cmp.Or(t.maxBatch, t.batch)), map[string]octane.Precision{}
	for _, layer := range t.layers {
		t.build.Precisions[layer.name] = octane.Precision(layer.value)
	}
	model, err := octane.Open(path, t.model)
	if err != nil {
		return nil, err
	}
	if t.build.Shapes, err = t.profiles(model.Inputs()); err != nil {
		return nil, err
	}
	return t.buildOpened(path, model)
}

func (t *trtexec) profiles(inputs []octane.Port) (map[string]octane.Profile, error) {
	least, errLeast := t.minShapes.resolve(inputs)
	usual, errUsual := t.optShapes.resolve(inputs)
	most, errMost := t.maxShapes.resolve(inputs)
	run, errRun := t.shapes.resolve(inputs)
	if err := errors.Join(errLeast, errUsual, errMost, errRun); err != nil {
		return nil, err
	}
	profiles := map[string]octane.Profile{}
	for _, in := range inputs {
		opt := cmp.Or(usual[in.Name], run[in.Name])
		switch {
		case opt != "":
			p, err := octane.ParseProfile(cmp.Or(least[in.Name], opt) + ":" + opt + ":" + cmp.Or(most[in.Name], opt))
			if err != nil {
				return nil, fmt.Errorf("input %q: %w", in.Name, err)
			}
			profiles[in.Name] = p
		case least[in.Name] != "" || most[in.Name] != "":
			return nil, fmt.Errorf("input %q needs --optShapes as well", in.Name)
		}
	}
	return profiles, nil
}

// checkFormats takes one format for each port, or one for all.
func checkFormats(formats []string, ports []octane.Port) error {
	if len(formats) > 1 && len(formats) != len(ports) {
		return fmt.Errorf("%q are %d formats, for %d tensors", formats, len(formats), len(ports))
	}
	for i, port := range ports {
		own := strings.NewReplacer("bfloat", "bf", "float", "fp").Replace(port.DType.String()) + ":chw"
		if len(formats) > 0 && formats[i%len(formats)] != own {
			return fmt.Errorf("%q is %s, not %s: an engine keeps the model's types and layouts, so export the model with the ones you want", port.Name, own, formats[i%len(formats)])
		}
	}
	return nil
}

func (t *trtexec) makeInputs(engine *octane.Engine) (octane.Tensors, error) {
	shapes, errShapes := t.shapes.resolve(engine.Inputs())
	files, errFiles := t.inputs.resolve(engine.Inputs())
	inputs, err := engine.SampleInputs()
	if err := errors.Join(errShapes, errFiles, err); err != nil {
		return nil, err
	}
	for name, sample := range inputs {
		shape := sample.Shape()
		if shapes[name] != "" {
			shape, err = octane.ParseShape(shapes[name])
		} else if t.batch > 0 && len(shape) > 0 {
			shape = shape.With(0, int(t.batch))
		}
		if err == nil {
			inputs[name], err = makeInput(sample, shape, files[name])
		}
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", name, err)
		}
	}
	return inputs, nil
}

// makeInput reads a file, or else repeats the sample's elements.
func makeInput(sample *octane.Tensor, shape octane.Shape, path string) (*octane.Tensor, error) {
	input, err := octane.Zeros(sample.DType(), shape)
	if err != nil {
		return nil, err
	}
	if path == "" {
		for rest := input.Bytes(); len(rest) > 0 && sample.Len() > 0; {
			rest = rest[copy(rest, sample.Bytes()):]
		}
		return input, nil
	}
	if info, err := os.Stat(path); err == nil && info.Size() != int64(len(input.Bytes())) {
		return nil, fmt.Errorf("%s has %d bytes, but %v takes %d", path, info.Size(), input, len(input.Bytes()))
	}
	data, err := os.ReadFile(path)
	copy(input.Bytes(), data)
	return input, err
}

func (t *trtexec) summarize(out table, b benchmark) {
	latency := b.timing
	if b.WithCopies != nil && !t.noTransfers {
		latency = *b.WithCopies
	}
	line := func(name string, m timing) {
		out.rowf("[I] %s: min = %.6g ms, max = %.6g ms, mean = %.6g ms, median = %.6g ms, percentile(90%%) = %.6g ms, percentile(95%%) = %.6g ms, percentile(99%%) = %.6g ms",
			name, m.Min, m.Max, m.Mean, m.Median, m.P90, m.P95, m.P99)
	}
	b.Layers.print(out)
	printPorts(out, "[I] Input", b.Inputs)
	out.rowf("[I] === Performance summary ===")
	out.rowf("[I] Throughput: %.6g qps", 1e3/latency.Mean)
	line("Latency", latency)
	if b.Device.Name == "cpu" {
		line("CPU Compute Time", b.timing)
	} else {
		line("GPU Compute Time", b.timing)
	}
}

// report prints and exports the outputs, if that was asked for.
func (t *trtexec) report(out table, engine *octane.Engine, inputs octane.Tensors) error {
	if !t.dump && t.export == "" {
		return nil
	}
	outputs, err := engine.Run(t.cmd.Context(), inputs)
	if err != nil {
		return err
	}
	var exported []map[string]any
	for _, port := range engine.Outputs() {
		shape, values := outputs[port.Name].Shape(), valuesOf(outputs[port.Name])
		if exported = append(exported, map[string]any{"name": port.Name, "dimensions": shape.String(), "values": values}); t.dump {
			out.rowf("[I] %s: (%v)\n[I] %s", port.Name, shape, strings.Trim(fmt.Sprintf("%.6g", values), "[]"))
		}
	}
	if t.export == "" {
		return nil
	}
	return atomicfile.Write(t.export, func(w io.Writer) error { return json.NewEncoder(w).Encode(exported) })
}
